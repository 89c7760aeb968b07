"""The Scores tab: forgetting, as measured on the user's labels."""

from qtpy.QtCore import QUrl
from qtpy.QtGui import QHideEvent, QImage, QPainter, QShowEvent, QTextDocument
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QTextBrowser

from napari_ending.core.review.templates import render
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel

_TREND = "trend"
_SHARPNESS = 2


class ScoresTab(Panel):
    """A page of scores, and the button for a random check."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.page = QTextBrowser()
        self.page.setOpenLinks(False)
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
        check = self.app.opened.project.versions.current.spot_check
        if assessment:
            ink = self.page.palette().text().color().name()
            picture = _rasterised(assessment.trend.svg(ink))
            kind = QTextDocument.ResourceType.ImageResource
            self.page.document().addResource(kind, QUrl(_TREND), picture)
        scores = assessment and assessment.scores
        self.page.setHtml(render("panel.html", check=check, scores=scores, picture=_TREND))


def _rasterised(svg: str) -> QImage:
    renderer = QSvgRenderer(svg.encode())
    image = QImage(renderer.defaultSize() * _SHARPNESS, QImage.Format.Format_ARGB32)
    image.fill(0)
    painter = QPainter(image)
    renderer.render(painter)
    painter.end()
    image.setDevicePixelRatio(_SHARPNESS)
    return image
