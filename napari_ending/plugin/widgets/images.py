"""Which image, and at what scale."""

from collections.abc import Callable
from pathlib import Path

from magicgui import widgets
from qtpy.QtWidgets import QMenu

from napari_ending.core.exchange.label_files import READERS, REGION_READERS
from napari_ending.core.images.paths import IMAGE_SUFFIXES
from napari_ending.core.images.pixel_size import PLAUSIBLE_MPP
from napari_ending.core.nuclei.regions import to_count
from napari_ending.core.project.images import ImageUnavailable
from napari_ending.core.runtime.errors import EndingError
from napari_ending.plugin.canvas.image_view import ImageView
from napari_ending.plugin.state.app import App
from napari_ending.plugin.widgets import dialogs
from napari_ending.plugin.widgets.image_chooser import ImageChooser
from napari_ending.plugin.widgets.layer_menu import offer_layers, offer_nuclei
from napari_ending.plugin.widgets.parts import Panel, heading, small_print
from napari_ending.plugin.widgets.quality import QualityPanel

_IMAGES = dialogs.patterns("Images", IMAGE_SUFFIXES)


class ImagesPanel(Panel):
    """The image list, the pixel size and the image tools."""

    def __init__(self, app: App, draw_region: Callable[[], None], image_view: ImageView) -> None:
        super().__init__(app)
        self._draw_region, self._image_view = draw_region, image_view
        image_list = app.image_list
        self.open = self.menu_button("Open ▾", "Add images, or labels for them.", self._fill_open)
        self.choice = ImageChooser(app)
        self.row(heading("Image"), self.choice, self.open, stretch=1)

        self.scale, self.quality, facts = small_print(), QualityPanel(app), Panel(app)
        facts.column.setSpacing(0)
        facts.column.addWidget(self.scale)
        facts.column.addWidget(self.quality)
        self.tools = self.menu_button(
            "Tools ▾", "Pixel size, regions and whole slides.", self._fill_tools
        )
        self.relink = self.button(
            "Relink…", "Choose the file that this image is now.", self._relink
        )
        self._about = self.row(facts, self.relink, self.tools, stretch=0)

        self.mpp = widgets.FloatSpinBox(value=0, min=0, max=PLAUSIBLE_MPP[1], step=0.0001)
        self.mpp.native.setSpecialValueText(" ")  # Blank, since any figure would be a guess.
        self.mpp.tooltip = "Micrometres per pixel: near 0.25 for a 40x scan, and 0.5 for 20x."
        self.mpp.native.setSuffix(" µm/px")
        self.whole_folder = widgets.CheckBox(value=True, text="Whole folder")
        self.whole_folder.tooltip = "Also for the images beside this one that record no pixel size."
        self.set_mpp = self.button("Set", "Use this pixel size.", self._set_mpp)
        self._question = self.row(
            self.mpp.native, self.whole_folder.native, self.set_mpp, stretch=0
        )
        image_list.changed.connect(self._refresh)
        self._refresh()

    def _refresh(self) -> None:
        image_list = self.app.image_list
        size = image_list.cached_slide and image_list.cached_slide.slide.pixel_size
        self.scale.setText(str(size or "About 0.25 at 40x, and 0.5 at 20x."))
        self.mpp.value = size.mpp if size else 0
        self._about.setVisible(image_list.entry is not None)
        self.scale.setVisible(image_list.cached_slide is not None)
        self.relink.setVisible(image_list.needs_relink)
        self._question.setVisible(image_list.needs_pixel_size)

    def _set_mpp(self) -> None:
        if not self.mpp.value:
            raise EndingError("Type the pixel size first: about 0.25 at 40x, and 0.5 at 20x.")
        self.app.image_list.set_pixel_size(self.mpp.value, self.whole_folder.value)
        self._question.hide()

    def _fill_open(self, menu: QMenu) -> None:
        image_list, importing = self.app.image_list, self.app.importing
        labels = dialogs.patterns("Labels", READERS)
        regions = dialogs.patterns("Regions", REGION_READERS)
        for text, action in {
            "Images…": lambda: dialogs.files(self, "Open images", _IMAGES, image_list.open),
            "A folder of images…": lambda: dialogs.folder(
                self, "Open a folder of images", lambda folder: image_list.open([folder])
            ),
            "Labels for this image…": lambda: dialogs.file(
                self, "Import labels", labels, importing.import_file
            ),
            "A folder of labels…": lambda: dialogs.folder(
                self, "Import a folder of labels", importing.import_folder
            ),
            "Regions for this image…": lambda: dialogs.file(
                self, "Import regions", regions, importing.import_regions
            ),
        }.items():
            self.entry(menu, text, action)
        offer_layers(self, menu, self._image_view)

    def _fill_tools(self, menu: QMenu) -> None:
        if self.app.image_list.ready:
            self.entry(menu, "Change the pixel size", self._question.show)
            self.entry(menu, "Draw a region", self._draw_region)
            where = "the regions" if to_count(self.app.image_list.regions) else "the whole image"
            self.entry(menu, f"Find nuclei in {where}", self.app.visible.run_all)
            offer_nuclei(self, menu, self._image_view)
        self.entry(menu, "Take this image out of the project", self.app.image_list.remove)

    def _relink(self) -> None:
        image_list = self.app.image_list

        def relink(path: Path) -> None:
            try:
                image_list.relink(path)
            except ImageUnavailable as error:
                question = f"{error} Its labels may no longer lie on nuclei. Use it anyway?"
                dialogs.confirm(
                    self, question, lambda: image_list.relink(path, even_if_changed=True)
                )

        dialogs.file(self, "Find the image", _IMAGES, relink)
