/** When each row of a lane falls free. A tree of minimums finds a free one in logarithmic time. */
export class RowEnds {
  private leaves = 0;
  private tree = new Float64Array();

  constructor(ends: readonly number[] = []) {
    this.fill(ends);
  }

  /** The first row from `from` on that is free at `time`. It may be one past those in use. */
  firstFree(from: number, time: number): number {
    let node = this.leaves + from;
    while (this.tree[node] > time) {
      while (node & 1) node >>= 1;
      node += 1;
    }
    while (node < this.leaves) node = this.tree[2 * node] <= time ? 2 * node : 2 * node + 1;
    return node - this.leaves;
  }

  occupy(row: number, end: number): void {
    if (row === this.leaves - 1) this.fill([...this.tree.subarray(this.leaves)]);
    this.tree[this.leaves + row] = end;
    for (let node = (this.leaves + row) >> 1; node > 0; node >>= 1) this.pull(node);
  }

  /** The last leaf is always left free, so that a search ends. */
  private fill(ends: readonly number[]): void {
    this.leaves = 2 ** Math.ceil(Math.log2(ends.length + 2));
    this.tree = new Float64Array(2 * this.leaves).fill(-Infinity);
    this.tree.set(ends, this.leaves);
    for (let node = this.leaves - 1; node > 0; node--) this.pull(node);
  }

  private pull(node: number): void {
    this.tree[node] = Math.min(this.tree[2 * node], this.tree[2 * node + 1]);
  }
}
