"""The offer to make a new class a subtype of the one that its labels lie on."""

from qtpy.QtWidgets import QSizePolicy

from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets.parts import Panel


class SubtypeOfferPanel(Panel):
    """One button, which is shown only while there is an offer."""

    def __init__(self, app: App) -> None:
        super().__init__(app)
        self.accept = self.button(
            "",
            "Most of this class's labels are on nuclei of that one.\n"
            "A subtype divides its parent, and leaves the parent's total alone.",
            self._accept,
        )
        self.accept.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.column.addWidget(self.accept)
        app.advice.changed.connect(self._refresh)
        self.hide()

    def _accept(self) -> None:
        if offer := self.app.advice.subtype_offer:
            self.app.make_subtype(*offer)

    def _refresh(self) -> None:
        offer = self.app.advice.subtype_offer
        self.setVisible(offer is not None)
        if offer:
            text = f"Add {offer.name} as a subtype of {offer.parent}"
            self.accept.setText(text.replace("&", "&&"))
