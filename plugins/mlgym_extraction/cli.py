"""The `mlgym-extract` command."""

import argparse
import json
import os
import sys
from collections.abc import Callable
from dataclasses import fields
from importlib.util import find_spec
from pathlib import Path

import mlgym
from mlgym_extraction.batch import cores, pdf_files, read_all
from mlgym_extraction.settings import Settings

PROGRAM = "mlgym-extract"
_EXTRA = ["pypdfium2", "rapidfuzz", "filelock", "rq"]


def main() -> None:
    arguments = sys.argv[1:]
    command = _COMMANDS.get(arguments[0]) if arguments else None
    try:
        if missing := [package for package in _EXTRA if not find_spec(package)]:
            raise mlgym.InputError(f"It needs MLgym's extra `extraction`: pip install {' '.join(missing)}")
        sys.exit(command(arguments[1:]) if command else _extract(arguments))
    except mlgym.InputError as error:
        print(f"{PROGRAM}: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokenPipeError:
        os._exit(1)


def _extract(arguments: list[str]) -> int:
    parser = _parser("", "Print a line of JSON with the metadata of each PDF.")
    parser.epilog = f"Further commands, each with its own --help: {', '.join(_COMMANDS)}."
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="a PDF, or a folder of them")
    add("--fields", type=lambda names: names.split(","), metavar="A,B", help="only these, which reads fewer pages")
    add("--blocks", action="store_true", help="also every page's blocks, in reading order")
    add("--workers", type=_positive(int), default=cores(), metavar="N", help="PDFs at a time (default: the cores)")
    options = parser.parse_intermixed_args(arguments)
    failed = False
    for result in read_all(
        pdf_files(options.files), _settings(options), options.workers, options.fields, options.blocks
    ):
        print(json.dumps(result), flush=True)
        failed |= "error" in result
    return int(failed)


def _serve(arguments: list[str]) -> int:
    parser = _service_parser("serve", "Serve the extraction over HTTP.")
    parser.epilog = "Set MLGYM_EXTRACT_TOKEN to require that token. Beyond loopback, one is made up if it is not set."
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    add("--port", type=int, default=8766, help="0 picks a free one (default: %(default)s)")
    add("--allow-host", action="append", default=[], metavar="NAME[:PORT]", help="another name that reaches the server")
    add("--callback-host", action="append", default=[], metavar="NAME[:PORT]", help="a host that callbacks may go to")
    add("--workers", type=int, metavar="N", help="PDFs at a time (default: the cores, or 1 with --queue)")
    options = parser.parse_args(arguments)

    from mlgym_extraction.service.commands import serve

    serve(options, _settings(options))
    return 0


def _worker(arguments: list[str]) -> int:
    parser = _service_parser("worker", "Read the documents of a server that has a queue.")
    parser.add_argument("--workers", type=_positive(int), default=1, metavar="N", help="PDFs at a time (default: 1)")
    options = parser.parse_args(arguments)

    from mlgym_extraction.service.commands import work

    work(options, _settings(options))
    return 0


def _service_parser(command: str, description: str) -> argparse.ArgumentParser:
    parser = _parser(command, description)
    add, queue = parser.add_argument, os.environ.get("MLGYM_EXTRACT_QUEUE")
    add("--storage", default="extraction", metavar="URL", help="a folder or bucket (default: ./%(default)s)")
    add("--queue", default=queue, metavar="URL", help="redis://HOST:PORT (default: $MLGYM_EXTRACT_QUEUE)")
    return parser


def _parser(command: str, description: str) -> argparse.ArgumentParser:
    """With the options of all commands that read PDFs."""
    parser = argparse.ArgumentParser(f"{PROGRAM} {command}".strip(), description=description)
    add, default = parser.add_argument_group("reading").add_argument, Settings()
    add("--lei", metavar="FILE", help="GLEIF's golden copy, as CSV, gzip or zip")
    add("--weights", metavar="DIR", help="retrained classifiers, in place of the shipped ones")
    add("--plugin", dest="plugins", action="append", default=[], metavar="FILE", help="Python that adds extractors")
    add("--ocr-languages", default=default.ocr_languages, metavar="A+B", help="for Tesseract (default: %(default)s)")
    add("--no-ocr", dest="ocr_languages", action="store_const", const=None, help="only report pages without text")
    for name, kind in [("megabytes", float), ("pages", int), ("seconds", float)]:
        limit = getattr(default, f"max_{name}")
        add(f"--max-{name}", type=_positive(kind), default=limit, metavar="N", help=f"for one PDF (default: {limit})")
    return parser


def _settings(options: argparse.Namespace) -> Settings:
    return Settings(**{field.name: getattr(options, field.name) for field in fields(Settings)})


def _positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < (value := kind(text)) <= 1e6:
            raise argparse.ArgumentTypeError(f"must be above 0 and at most a million, not {text}")
        return value

    return number


def _weights(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(f"{PROGRAM} weights", description="Write a run's best model for --weights.")
    parser.add_argument("run", type=Path, metavar="RUN", help="a run folder, from one of the plugin's configs")
    parser.add_argument("folder", type=Path, metavar="DIR")
    options = parser.parse_args(arguments)

    from mlgym_extraction.export import export

    print(export(options.run, options.folder))
    return 0


def _config(arguments: list[str]) -> int:
    configs = {path.stem: path for path in Path(__file__).with_name("configs").glob("*.yaml")}
    parser = argparse.ArgumentParser(f"{PROGRAM} config", description="Print the config that trains a classifier.")
    parser.add_argument("field", choices=sorted(configs))
    print(configs[parser.parse_args(arguments).field].read_text(), end="")
    return 0


_COMMANDS = {"serve": _serve, "worker": _worker, "config": _config, "weights": _weights}
