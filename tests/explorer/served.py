"""A kernel's file as `serve` holds it, with a page open on it."""

from explorer.kernel_file import KernelFile
from explorer.links import Setup
from sim import load_kernel
from sim.chips import preset
from tests.explorer.page import Page


class Served:
    def __init__(self, path, given=None, **loading):
        self.path, given = path, given or {}
        config = load_kernel(path, **loading)().replace(given)
        self.file = KernelFile(Setup(config, preset(config.default_chip)), given)
        self.page = self.new_tab()
        self.store = self.page.store

    def new_tab(self):
        config, chip = self.file.saved.start
        page = Page(config, chip=chip)
        assert not page.store.message
        self.file.tell(page.store)
        return page

    def save(self, old, new, name=None):
        """`name` is of another file in its folder."""
        path = self.path.with_name(name or self.path.name)
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))
        return self.file.reload()

    def line_of(self, part):
        return next(number for number, line in enumerate(self.path.read_text().splitlines(), 1) if part in line)
