"""serve and report."""

import argparse
import errno
import json
import webbrowser
from collections.abc import Callable
from typing import Any

from explorer.bundle import APP
from explorer.cli.commands.verdicts import add_input_flags, add_place_flags, add_replay_flags, simulate_place
from explorer.cli.options import (
    Commands,
    Output,
    add_cases,
    add_command,
    add_constants,
    add_listings,
    as_started,
    assignments,
    given_constants,
    kinds_of,
    only_job,
)
from explorer.cli.origins import LOOPBACK, allowed_origins, url_host
from explorer.cli.output import named, print_json, print_note
from explorer.inputs import Inputs
from explorer.replays import Replays
from sim import InputError, simulate
from sim.answers.explanation import baseline_of
from sim.formats.tensors import read_tensor_files
from sim.kernels.loading import files_of
from sim.support.files import as_text, write_atomically


def register(commands: Commands) -> None:
    serving = add_command(commands, "serve", _serve, "open the dashboard")
    serving.add_argument("--port", type=int, default=5006, metavar="N", help="Default: 5006. 0 picks a free one.")
    serving.add_argument("--no-browser", action="store_true", help="don't open a browser")
    text = "open on what program --full wrote, edited or not"
    serving.add_argument("--listing", nargs=1, metavar="FILE", help=text)
    serving.add_argument("--address", default=LOOPBACK, help="Default: loopback. The page has no log-in.")
    serving.add_argument(
        "--allow-origin",
        action="append",
        default=[],
        metavar="HOST[:PORT]|URL",
        help="a further name that browsers use for it",
    )
    add_constants(serving)
    serving.set_defaults(case=[], cases=None)
    reporting = add_command(commands, "report", _report, "write a self-contained HTML report")
    add_constants(reporting)
    add_cases(reporting)
    add_listings(reporting)
    add_replay_flags(reporting)
    add_input_flags(reporting)
    reporting.add_argument("-o", "--output", type=Output, required=True, metavar="FILE.html")
    reporting.add_argument("--title", type=as_text)
    reporting.add_argument("--dark", action="store_true", help="use the dark theme")
    add_place_flags(reporting, "timeline")
    reporting.add_argument(
        "--baseline", nargs="+", metavar="NAME=VALUE", help="compare with the configuration that these changes give"
    )


def _serve(args: argparse.Namespace) -> int:
    if not 0 <= args.port <= 65535:
        raise InputError(f"port must be between 0 and 65535, not {args.port}")
    app, address = _app(args), args.address.strip("[]")
    from bokeh.server.util import bind_sockets
    from bokeh.settings import settings
    from panel.io.server import get_server

    from explorer.cli.ipv6_hosts import PlainHost

    try:
        host = url_host(address)
        sockets, port = bind_sockets(address, args.port)
    except UnicodeError:
        raise InputError(f"--address takes a host's name or an IP address, not {address[:60]!r}") from None
    except OSError as error:
        hint = "; choose another with --port" * (error.errno == errno.EADDRINUSE)
        raise InputError(f"cannot listen on {host}:{args.port}: {error.strerror}{hint}") from None
    for socket in sockets:
        socket.close()
    # The server's own argument for these takes no IPv6 address.
    settings.allowed_ws_origin = [*settings.allowed_ws_origin(), *allowed_origins(address, port, args.allow_origin)]
    url = f"http://{host}:{port}/app"
    server = get_server({"app": app}, port=port, address=address, title="fa-explorer", transforms=[PlainHost])
    server.start()
    print(json.dumps({"url": url}) if args.json else f"fa-explorer is at {url} (Ctrl+C stops it)", flush=True)
    if not args.no_browser:
        server.io_loop.add_callback(webbrowser.open_new_tab, url)
    try:
        server.io_loop.start()
    except KeyboardInterrupt:
        return 0
    return 0


def _app(args: argparse.Namespace) -> str | Callable[[], Any]:
    has_chip = args.chip_chosen or args.cold or args.warm
    if not (args.listing or args.kernel or args.model or has_chip or given_constants(args)):
        kinds_of(args)  # refuses the flags that go with a C++ file
        return str(APP)
    job = only_job(args, "serve")
    from explorer.caveats import MODEL, of_model
    from explorer.dashboard import served_page
    from explorer.kernel_file import KernelFile
    from explorer.links import Setup

    start = Setup(job.config, job.chip)
    file = KernelFile(start, given_constants(args)) if files_of(job.config) else None
    if file:
        file.start_watching()

    def page() -> Any:
        explorer = served_page(file or start)
        if not any(each.topic == MODEL for each in explorer.store.caveats):  # as from a link
            explorer.store.keep(of_model(job.config, job.notes), MODEL)
        return explorer

    return page


def _report(args: argparse.Namespace) -> int:
    job, baseline = only_job(args, "report"), None
    files = None if args.inputs is None else read_tensor_files(args.inputs, job.config, job.chip)
    inputs = Inputs(args.pattern, args.seed, files, args.all_blocks)
    inputs.check(job.config, job.chip)
    if args.baseline:
        changes = dict(assignments(args.baseline, [type(job.config)], "--baseline"))
        config, chip = baseline_of(job.config, job.chip, changes)
        baseline = simulate(config, as_started(args, chip), exact=args.exact)
    result = simulate_place(job, args)
    from explorer.report import report_html  # loads Bokeh

    title, replays = args.title or job.name, Replays()
    report = report_html(result, baseline, title, args.dark, inputs=inputs, replays=replays, caveats=job.notes)
    write_atomically(args.output, report)
    result = replays.judged(result)
    if args.json:
        print_json(named(job, result.to_dict()))
    else:
        for note in job.notes:
            print_note(note)
        caveat = f" ({result.caveat})" * bool(result.caveat)
        print(f"{result.verdict}{caveat}: wrote {args.output}")
    return 0
