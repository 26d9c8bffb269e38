"""Coverage-guided fuzzing of one decoder. It needs `pip install atheris`.

python -m tests.fuzz.guided plan -max_total_time=300    # and any other option of libFuzzer
"""

import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["pilothouse", "yaml", "dateutil"]):
    from pilothouse.model.errors import PilothouseError
    from tests.fuzz.decoders import DECODERS


def main(name, *options):
    decoder = DECODERS[name]

    def attempt(data):
        with suppress(PilothouseError):
            decoder.read(data)

    corpus = Path(tempfile.mkdtemp(prefix="pilothouse-corpus-"))
    (corpus / "sample").write_bytes(decoder.sample())
    limits = ["-timeout=20", "-rss_limit_mb=1024", f"-artifact_prefix={corpus}/"]
    atheris.Setup([name, str(corpus), *limits, *options], attempt)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
