"""Keeps the viewer's layers in step with the state."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from napari import Viewer
from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QMainWindow

from napari_ending.core.nuclei.classes import RESERVED
from napari_ending.core.nuclei.regions import Region
from napari_ending.core.review.changes import Changes
from napari_ending.plugin.canvas.adoption import Adoption
from napari_ending.plugin.canvas.corners import Corners
from napari_ending.plugin.canvas.image_view import ImageView, is_in_um
from napari_ending.plugin.canvas.marks import MOST_SHOWN, Marks
from napari_ending.plugin.canvas.mouse import Mouse
from napari_ending.plugin.canvas.overlays import Overlays, Style
from napari_ending.plugin.canvas.painting import HEAT_SCALE, OUTLINES_UP_TO_UM, Frame
from napari_ending.plugin.canvas.region_layer import RegionLayer
from napari_ending.plugin.canvas.second_view import SecondView
from napari_ending.plugin.file_io import EXPORT_KEY
from napari_ending.plugin.main_thread import Steps
from napari_ending.plugin.state.app import App
from napari_ending.plugin.state.comparing import Mode

_SETTLE_MS = 80
_FEW_TILES = 30
_FLOOD_MS = 300
_FOLLOW_MS = 150
"""The gallery shows its next picture first, and quick answers leave the canvas be."""
_TRANSFORMS = ("scale", "translate", "rotate", "shear", "affine")


class Canvas:
    """All of the plugin's layers in napari's viewer."""

    def __init__(self, viewer: Viewer, app: App, window: Callable[[], QMainWindow]) -> None:
        self._viewer, self._app, self._window = viewer, app, window
        self.image_view = ImageView(viewer)
        # A plain function, since napari copies a layer's metadata when it duplicates the layer.
        self.overlays = Overlays(
            self.image_view, {EXPORT_KEY: lambda path: app.exporting.one_file(path)}
        )
        self.marks = Marks(self.image_view)
        self.regions = RegionLayer(self.image_view, self._save_regions)
        self.adoption = Adoption(viewer, app)
        self.corners = Corners(app, self.image_view)
        self._mouse = Mouse(
            app, self.image_view, self.marks, self.corners, lambda: self._steps.busy
        )
        self.second: SecondView | None = None
        self._pictures = [*self.overlays.layers, self.marks.layer]
        self._steps = Steps(self._draw)
        self._spot: tuple[float, float] | None = None
        """Where to look once the steps have put the image in place."""
        self._placement: list[Any] = []
        self._timer, self._marking = _timer_for(self._draw), _timer_for(self._show_labels)
        self._following = _timer_for(app.gallery.show_on_canvas)
        self._timers = self._timer, self._marking, self._following

        app.image_list.changed.connect(self._show_image)
        app.image_list.regions_changed.connect(self._show_regions)
        app.image_list.look_at.connect(self._look_at)
        app.visible.changed.connect(self._draw_soon)
        app.comparing.modes_changed.connect(self._draw_soon)
        app.opened.labels_changed.connect(self._redraw_labels)
        app.display.changed.connect(self._redraw)
        app.labelling.active_changed.connect(self._redraw)
        app.display.peeked.connect(self._peek)
        app.previews.arrived.connect(self.corners.refresh)
        app.gallery.moved.connect(self._follow_gallery)
        self._view_events = [
            viewer.scene.camera.events,
            viewer.canvas.events.size,
            viewer.dims.events.order,
            viewer.dims.events.ndisplay,
            viewer.dims.events.units,
        ]
        for events in self._view_events:
            events.connect(self._view_moved)
        viewer.layers.events.connect(self._layer_changed)

    @property
    def idle(self) -> bool:
        return not (self._steps.busy or any(timer.isActive() for timer in self._timers))

    @property
    def _is_set(self) -> bool:
        """Whether the layers are all in place for the browser's image, and it has a scale."""
        ready = self._app.image_list.ready
        is_shown = ready is not None and ready[1].slide is self.image_view.slide
        return is_shown and not self._steps.busy

    def detach(self) -> None:
        """Stop listening. Safe even once the window is gone."""
        self._steps.stop()
        for timer in self._timers:
            timer.stop()
        self.adoption.close()
        for events in self._view_events:
            events.disconnect(self._view_moved)
        self._viewer.layers.events.disconnect(self._layer_changed)
        self._mouse.detach()

    def close(self) -> None:
        """Leave the canvas as it was before the plugin came."""
        self.clear()
        self.image_view.show(None, self.adoption.layer_of(self._app.image_list.entry))
        self.image_view.restore_scale_bar()
        self.corners.close()

    def clear(self) -> None:
        """Take away every layer but the image."""
        self._show_second(False)
        for picture in self._pictures:
            picture.clear()
        self.regions.clear()
        self.image_view.caption("")

    def _look_at(self, x: float, y: float) -> None:
        self._spot = x, y
        self.image_view.close_up(x, y)
        self._redraw()

    def _show_image(self) -> None:
        self.regions.blank()
        for picture in self._pictures:
            picture.blank()
        if entry := self._app.image_list.entry:
            self._app.previews.want([entry])
        self._spot = None
        self._steps.start(self._change_layers())

    def _change_layers(self) -> Iterator[bool]:
        """napari takes a tenth of a second to add or remove a layer, so each has its own turn."""
        image_list, image_view = self._app.image_list, self.image_view
        slide = image_list.cached_slide.slide if image_list.cached_slide else None
        borrowed = self.adoption.layer_of(image_list.entry) if slide else None
        self.adoption.hide_others(image_list.entry)
        # napari cannot place layers in pixels together with layers in µm.
        if not (
            image_list.ready and is_in_um(image_view.image) and (not borrowed or is_in_um(borrowed))
        ):
            for picture in reversed(self._pictures):  # If interrupted, the rest are still in order.
                if picture.is_present:
                    yield True
                    picture.clear()
            if self.regions.is_present:
                yield True
            self.clear()
        if not image_view.can_refill(slide, borrowed):
            yield True
        image_view.show(slide, borrowed)
        image_view.fit()
        if image_list.ready:
            self._follow_image()
            if self._spot:
                image_view.close_up(*self._spot)
            for picture in self._pictures:
                if not picture.is_present:
                    yield True
                    picture.restore()
            if bool(image_list.regions) != self.regions.is_present:
                yield True
            self.regions.show(image_list.regions)
            if not image_list.regions:
                self.regions.clear()
            self._viewer.layers.selection.active = image_view.image
            yield True

    def _follow_image(self) -> None:
        """Put everything else where the image's layer now is."""
        self._placement, self.marks.frame = self.image_view.placement, None
        self.regions.follow_image()
        if self.second:
            self.second.mirror()

    def _show_labels(self) -> None:
        app, entry, frame = self._app, self._app.image_list.entry, self.image_view.frame()
        if not (entry and frame and self._is_set):
            return
        project, question = app.opened.project, app.gallery.current
        is_blind, is_close = app.gallery.is_blind, frame.pixel_um <= OUTLINES_UP_TO_UM
        labels = [] if is_blind else project.labels.within(entry.id, frame.bounds, MOST_SHOWN)
        found = app.visible.nuclei_near(frame.bounds) if labels and is_close else Changes.none()
        hidden = app.display.hidden - {app.labelling.active}  # A click must always leave a mark.
        shown = [c for c in (*RESERVED, *project.classes) if c.name not in hidden]
        spot = question.spot if question and question.image == entry.id else None
        self.marks.draw(frame, labels, found, shown, spot)

    def _follow_gallery(self) -> None:
        self._following.start(_FOLLOW_MS)

    def _redraw_labels(self) -> None:
        """After an answer in the gallery, that waits until the canvas has followed."""
        if self._app.gallery.listening:
            self.marks.frame = None
            self._timer.start(_FOLLOW_MS + _SETTLE_MS)
        else:
            self._marking.start(0)

    def _redraw(self) -> None:
        self.marks.frame = None
        self._draw_soon()

    def _show_regions(self) -> None:
        if self._is_set:
            self.regions.show(self._app.image_list.regions)

    def _save_regions(self, regions: Sequence[Region], replacing: Sequence[Region]) -> None:
        with self._app.opened.notices.reporting():
            self._app.labelling.replace_regions(regions, replacing)

    def _show_second(self, wanted: bool) -> None:
        if wanted and not self.second:
            self.second = SecondView(self.image_view, self._window())
        elif self.second and not wanted:
            self.second.close()
            self.second = None

    def _layer_changed(self, event: Any) -> None:
        if event.type in _TRANSFORMS and event.sources[0] is self.image_view.image:
            self._view_moved()

    def _view_moved(self) -> None:
        self._timer.start(_SETTLE_MS)

    def _draw_soon(self) -> None:
        """Many tiles may arrive at once, and need only one drawing."""
        if self._is_set:
            self.image_view.restore()
            for picture in self.overlays.layers:
                picture.restore()
        visible = self._app.visible
        flood = (visible.lane.busy or self._app.opened.jobs.task.busy) and len(
            visible.tiles
        ) > _FEW_TILES
        if not self._timer.isActive():
            self._timer.start(_FLOOD_MS if flood else 0)

    def _draw(self) -> None:
        if self._steps.busy:
            return
        frame = self.image_view.frame()
        if frame is None:
            self.marks.frame = None
            for picture in self._pictures:
                picture.blank()
            self.corners.refresh()
            return
        if self._placement != self.image_view.placement:
            self._follow_image()
        self._app.visible.look(frame.bounds)
        if frame != self.marks.frame:
            self._marking.start(0)  # In a turn of their own, since they may be thousands.
        self._draw_overlays(frame)
        self.corners.refresh()

    def _draw_overlays(self, frame: Frame) -> None:
        app, comparing = self._app, self._app.comparing
        display, chosen = app.display, app.labelling.active
        changed_only = Mode.CHANGED_ONLY in comparing.modes
        self._show_second(Mode.SIDE_BY_SIDE in comparing.modes)
        views = [(self.image_view, self.overlays, comparing.shows_before)]
        if self.second:
            views.append((self.second.image_view, self.second.overlays, True))
        for image_view, overlays, before in views:
            frame = image_view.frame() or frame
            tiles = [] if app.gallery.is_blind else app.visible.within(frame.bounds)
            style = Style(before, changed_only, display.hidden, display.is_filled, chosen)
            overlays.draw(frame, tiles, comparing.comparison, style)
            image_view.caption(self._caption(before, changed_only))
        if hottest := self.overlays.hottest_per_mm2:
            self.corners.legend.show_scale("Changed nuclei per mm²", HEAT_SCALE, hottest)
        else:
            self.corners.legend.hide()

    def _peek(self, is_peeking: bool) -> None:
        self.image_view.veil(is_peeking)
        if self.second:
            self.second.image_view.veil(is_peeking)

    def _caption(self, before: bool, changed_only: bool) -> str:
        comparing = self._app.comparing
        if not comparing.has_before or self._app.gallery.is_blind:
            return ""
        title = f"Before ({comparing.before.name})" if before else f"After ({comparing.after.name})"
        return f"{title}\nOnly changed" if changed_only else title


def _timer_for(action: Callable[[], None]) -> QTimer:
    timer = QTimer(singleShot=True)
    timer.timeout.connect(action)
    return timer
