"""The lower part of the panel: a tab for each stage of the work, and within some, further tabs."""

from qtpy.QtCore import Qt
from qtpy.QtWidgets import QSizePolicy, QTabWidget, QVBoxLayout, QWidget

from napari_ending.plugin.widgets.parts import ACCENT, Panel

_FLAT = (
    "QTabWidget { background: transparent; border: none }"
    "QTabWidget::pane { border: none; padding: 0; margin: 0 }"
    "QTabBar { background: transparent }"
    "QTabBar::tab { background: transparent; border: none; min-width: 0; margin: 0 }"
)
_STAGES = (
    "#stages::tab { font-weight: bold; padding: 5px 0; border-radius: 0;"
    " border-bottom: 2px solid rgba(128, 128, 128, 90) }"
    f"#stages::tab:selected {{ border-bottom-color: {ACCENT}; background: rgba(31, 143, 255, 50) }}"
)
_PAGES = (
    "QTabBar::tab { padding: 3px 6px; border-radius: 3px }"
    "QTabBar::tab:selected { background: rgba(31, 143, 255, 70) }"
)


class _Tabs(QTabWidget):
    """Tabs that take whatever height is left."""

    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.TabFocus)
        self.setDocumentMode(True)
        self.tabBar().setDrawBase(False)
        self.tabBar().setUsesScrollButtons(False)

    def hasHeightForWidth(self) -> bool:
        """Or the panel would scroll to give the tallest tab all the room that it would like."""
        return False


class Stages(_Tabs):
    """Each stage is one page, or several under tabs of their own."""

    def __init__(self) -> None:
        super().__init__()
        self.tabBar().setObjectName("stages")
        self.setStyleSheet(_FLAT + _PAGES + _STAGES)
        self.tabBar().setExpanding(True)
        self.setMinimumHeight(230)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        self._groups: dict[str, _Tabs] = {}

    def add_page(self, stage: str, page: Panel, title: str = "") -> None:
        """A page needs a `title` if its stage has others."""
        page.column.setContentsMargins(0, 6, 0, 0)
        if title:
            self._group(stage).addTab(page, title)
        else:
            self.addTab(page, stage)
        page.ensurePolished()

    def add_corner(self, stage: str, widget: QWidget) -> None:
        """Beside the stage's tabs, for what applies to all of its pages."""
        self._group(stage).setCornerWidget(widget)

    def open(self, page: Panel) -> None:
        group = next((g for g in self._groups.values() if g.indexOf(page) >= 0), None)
        if group:
            group.setCurrentWidget(page)
        holder = group.parentWidget() if group else None
        self.setCurrentWidget(holder or page)

    def _group(self, stage: str) -> _Tabs:
        if stage not in self._groups:
            holder, self._groups[stage] = QWidget(), _Tabs()
            column = QVBoxLayout(holder)
            column.setContentsMargins(0, 6, 0, 0)
            column.addWidget(self._groups[stage])
            self.addTab(holder, stage)
        return self._groups[stage]
