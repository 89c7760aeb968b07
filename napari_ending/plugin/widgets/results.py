"""The Count tab: the open image's counts, and the way to those of the whole project."""

from collections.abc import Callable
from functools import partial

from qtpy.QtCore import Qt
from qtpy.QtGui import QShowEvent
from qtpy.QtWidgets import QComboBox, QHeaderView, QMenu

from napari_ending.core.nuclei.class_tree import ClassTree, with_subtypes
from napari_ending.core.nuclei.classes import UNCLASSIFIED
from napari_ending.core.nuclei.regions import Region, included, to_count
from napari_ending.core.nuclei.tallies import Tally
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.region_edits import plain_name
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.parts import Panel, plain_label
from napari_ending.plugin.widgets.results_window import ResultsWindow
from napari_ending.plugin.widgets.text_table import TextTable

_FIGURES = (1, 2, 3)


class ResultsTab(Panel):
    """`draw_region` takes `excluded`."""

    def __init__(self, app: App, draw_region: Callable[..., None]) -> None:
        super().__init__(app)
        self._draw_region, self._names, self._regions = draw_region, list[str](), list[Region]()
        self.window_by_case = ResultsWindow(app, self)
        self.by_case = self.button(
            "By case…",
            "Count every image, check a class, and make a figure.",
            self.window_by_case.appear,
        )
        self.map = self.button(
            "Density map", "Of the selected class, over this whole image.", self._toggle_map
        )
        self.hotspot = self.button(
            "Densest mm²",
            "Go to the square millimetre that holds most of the selected class.",
            lambda: app.density.show(app.results.name, go_to_hotspot=True),
        )
        self.row(self.by_case, self.map, self.hotspot)

        self.place = QComboBox()
        self.place.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.place.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.place.activated.connect(self._refresh)
        self.edit = self.menu_button("Region ▾", "Draw, name or exclude one.", self._fill_menu)
        self.row(self.place, self.edit, stretch=0)

        self.table = TextTable(["Class", "Count", "% of all", "Per mm²"], _FIGURES)
        self.table.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.table.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        self.table.clicked.connect(lambda index: self._choose_class(index.row()))
        self.column.addWidget(self.table, 1)
        self.note = plain_label()
        self.column.addWidget(self.note)
        for signal in (app.image_counts.changed, app.density.changed, app.gallery.replaced):
            signal.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        self._list_places()
        tally, density = self._tally(), self.app.density.density
        self.map.setText("Hide the map" if density else "Density map")
        self._fill_table(tally or Tally())
        note = ""
        if density and (spot := density.hotspot):
            note = f"Densest mm²: {spot.nuclei:,} in {spot.area_mm2:.2f} mm² of tissue."
        elif tally:
            so_far = "" if self.app.image_counts.is_whole else " read so far"
            note = f"In {tally.area_mm2:.3f} mm² of tissue{so_far}."
        self.note.setText(note)

    def _list_places(self) -> None:
        chosen, self._regions = self.place.currentIndex(), to_count(self.app.image_list.regions)
        self.place.clear()
        self.place.addItem("All regions" if included(self._regions) else "This image")
        for region in self._regions:
            self.place.addItem(plain_name(region) + " (excluded)" * region.is_excluded)
        self.place.setCurrentIndex(chosen if 0 < chosen <= len(self._regions) else 0)

    def _region(self) -> Region | None:
        return [None, *self._regions][self.place.currentIndex()]

    def _tally(self) -> Tally | None:
        places, tallies = [None, *included(self._regions)], self.app.image_counts.tallies
        if self.app.gallery.is_blind or len(places) != len(tallies):
            return None
        return dict(zip(places, tallies, strict=True)).get(self._region())

    def _fill_table(self, tally: Tally) -> None:
        everything, area = sum(tally.counts.values()), tally.area_mm2
        tree, totals = ClassTree(tally.counts), with_subtypes(tally.counts)
        self._names = sorted(totals, key=lambda name: name == UNCLASSIFIED)
        rows = []
        for name in self._names:
            index, total = tree.names.index(name), totals[name]
            percent = f"{100 * total / everything:.1f}" if everything else ""
            title = "   " * tree.depth[index] + tree.short_name(index)
            rows.append((title, f"{total:,}", percent, f"{total / area:,.0f}" if area else ""))
        self.table.fill(rows)
        for column in _FIGURES:
            self.table.fit_column(column)
        if self.app.results.name in self._names:
            self.table.selectRow(self._names.index(self.app.results.name))

    def _choose_class(self, row: int) -> None:
        self.app.results.choose(self._names[row])
        self.app.density.hide()
        self._refresh()

    def _toggle_map(self) -> None:
        if self.app.density.density:
            self.app.density.hide()
        else:
            self.app.density.show(self.app.results.name)

    def _fill_menu(self, menu: QMenu) -> None:
        edits = self.app.region_edits
        self.entry(menu, "Draw a region", partial(self._draw, excluded=False))
        self.entry(menu, "Draw an area to exclude", partial(self._draw, excluded=True))
        if region := self._region():
            rename = partial(edits.rename, region)
            self.entry(
                menu, "Rename…", lambda: dialogs.text(self, "Name", plain_name(region), rename)
            )
            flip = partial(edits.set_excluded, region, not region.is_excluded)
            self.entry(menu, "Count it again" if region.is_excluded else "Exclude it", flip)
            self.entry(menu, "Delete it", partial(edits.delete, region))

    def _draw(self, excluded: bool) -> None:
        self.app.image_list.require_image()
        self._draw_region(excluded=excluded)
