"""Rewrites the manual's generated tables."""

import argparse

from docs.tables import ROOT, SLOW_TABLES, TABLES, filled, pages

parser = argparse.ArgumentParser(prog="python -m docs.tables", description=__doc__)
parser.add_argument("names", nargs="*", metavar="TABLE", help="only these. Default: all.")
parser.add_argument("--quick", action="store_true", help="leave out those that take long to compute")
args = parser.parse_args()
tables = TABLES if args.quick else TABLES | SLOW_TABLES
if unknown := [name for name in args.names if name not in tables]:
    parser.error(f"there is no table {unknown[0]!r} among {', '.join(tables)}")
for page in pages():
    old = page.read_text(encoding="utf-8")
    if (new := filled(old, {name: tables[name] for name in args.names or tables})) != old:
        page.write_text(new, encoding="utf-8")
        print(f"rewrote {page.relative_to(ROOT)}")
