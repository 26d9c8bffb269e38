/** What a bar shows when its name does not fit, centred on a point. */

export function traceCross(path: CanvasPath, x: number, y: number): void {
  for (const side of [-3, 3]) {
    path.moveTo(x - side, y - 3);
    path.lineTo(x + side, y + 3);
  }
}

export function traceStar(path: CanvasPath, x: number, y: number): void {
  path.moveTo(x, y - 5);
  path.quadraticCurveTo(x, y, x + 5, y);
  path.quadraticCurveTo(x, y, x, y + 5);
  path.quadraticCurveTo(x, y, x - 5, y);
  path.quadraticCurveTo(x, y, x, y - 5);
}

export function traceWrench(path: CanvasPath, x: number, y: number): void {
  path.arc(x + 1.8, y - 1.8, 2.3, 0, 1.5 * Math.PI);
  path.moveTo(x + 0.2, y - 0.2);
  path.lineTo(x - 4, y + 4);
}
