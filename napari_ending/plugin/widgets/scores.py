"""The Scores tab: forgetting, as measured on the user's labels."""

from qtpy.QtCore import QUrl
from qtpy.QtGui import QHideEvent, QImage, QPainter, QShowEvent, QTextDocument
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QTextBrowser

from napari_ending.core.review.templates import render
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.checking import Action
from napari_ending.plugin.widgets.parts import Panel

_TREND = "trend"
_SHARPNESS = 2


class ScoresTab(Panel):
    """A page of scores, with a link beside each class that checks it."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.page = QTextBrowser()
        self.page.setOpenLinks(False)
        self.page.document().setDefaultStyleSheet("a { color: #1f8fff }")
        self.page.anchorClicked.connect(self._follow)
        self._actions: list[Action] = []
        self.column.addWidget(self.page, 1)
        app.scoring.scored.connect(self._refresh)

    def showEvent(self, event: QShowEvent) -> None:
        self.app.scoring.want_scores(True)
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self.app.scoring.want_scores(False)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        assessment = self.app.scoring.assessment
        if assessment:
            ink = self.page.palette().text().color().name()
            picture = _rasterised(assessment.trend.svg(ink))
            kind = QTextDocument.ResourceType.ImageResource
            self.page.document().addResource(kind, QUrl(_TREND), picture)
        scores = assessment.scores if assessment else None
        names = [review.name for review in scores.classes] if scores else []
        self._actions = self.app.checking.likeliest_actions(names)
        links = {name: action.title for name, action in zip(names, self._actions, strict=True)}
        has_before = self.app.comparing.has_before
        self.page.setHtml(
            render("panel.html", scores=scores, picture=_TREND, links=links, has_before=has_before)
        )

    def _follow(self, link: QUrl) -> None:
        self.guarded(self._actions[int(link.fragment())].run)()


def _rasterised(svg: str) -> QImage:
    renderer = QSvgRenderer(svg.encode())
    image = QImage(renderer.defaultSize() * _SHARPNESS, QImage.Format.Format_ARGB32)
    image.fill(0)
    painter = QPainter(image)
    renderer.render(painter)
    painter.end()
    image.setDevicePixelRatio(_SHARPNESS)
    return image
