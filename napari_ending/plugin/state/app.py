"""All of the state, wired together. Each part depends only on those above it."""

from napari_ending.core.nuclei.class_tree import SEPARATOR, tree_of
from napari_ending.core.project.versions import Status
from napari_ending.plugin.state.advice import Advice
from napari_ending.plugin.state.asking import Asking
from napari_ending.plugin.state.cases import CaseEditing
from napari_ending.plugin.state.checking import Checking
from napari_ending.plugin.state.comparing import Comparing
from napari_ending.plugin.state.counting import Counting
from napari_ending.plugin.state.density import DensityMap
from napari_ending.plugin.state.display import Display
from napari_ending.plugin.state.exporting import Exporting
from napari_ending.plugin.state.gallery import Gallery
from napari_ending.plugin.state.history import History
from napari_ending.plugin.state.image_counts import ImageCounts
from napari_ending.plugin.state.image_list import ImageList
from napari_ending.plugin.state.image_previews import ImagePreviews
from napari_ending.plugin.state.importing import Importing
from napari_ending.plugin.state.labelling import Labelling
from napari_ending.plugin.state.lanes import Post
from napari_ending.plugin.state.learning import Learning
from napari_ending.plugin.state.live_learning import LiveLearning
from napari_ending.plugin.state.open_project import OpenProject
from napari_ending.plugin.state.pen import Pen, Tool
from napari_ending.plugin.state.quality import Quality
from napari_ending.plugin.state.region_edits import RegionEdits
from napari_ending.plugin.state.results import Results
from napari_ending.plugin.state.reviewing import Reviewing
from napari_ending.plugin.state.scoring import Scoring
from napari_ending.plugin.state.undo_stack import UndoStack
from napari_ending.plugin.state.visible_nuclei import VisibleNuclei

_ENOUGH_CLICKS = 15


class App:
    """The plugin's whole state, and the actions that span its parts."""

    def __init__(self, post: Post) -> None:
        self.opened = opened = OpenProject(post)
        self.image_list = image_list = ImageList(opened)
        self.comparing = Comparing(opened)
        self.history = History(opened)
        self.learning = Learning(opened)
        self.advice = Advice(opened)
        self.visible = VisibleNuclei(opened, image_list, self.comparing)
        self.image_counts = ImageCounts(opened, image_list, self.visible)
        self.quality = Quality(opened, image_list, self.image_counts)
        self.previews = ImagePreviews(opened)
        self.undo_stack = UndoStack(opened, image_list)
        self.labelling = Labelling(opened, image_list, self.visible, self.undo_stack)
        self.importing = Importing(opened, image_list, self.undo_stack)
        self.pen = Pen(opened, image_list, self.visible, self.labelling)
        self.gallery = Gallery(opened, image_list, self.labelling)
        self.live = LiveLearning(opened, self.gallery)
        self.display = Display(opened, self.gallery)
        self.asking = Asking(opened, self.labelling, self.gallery)
        self.reviewing = Reviewing(opened, image_list, self.comparing, self.visible, self.gallery)
        self.cases, self.counting = CaseEditing(opened), Counting(opened)
        self.checking = Checking(opened, self.counting, self.gallery, self.labelling, self.history)
        self.results = Results(opened, image_list, self.cases, self.checking, self.gallery)
        self.density = DensityMap(opened, image_list, self.gallery)
        self.region_edits = RegionEdits(self.labelling)
        self.scoring = Scoring(opened, self.comparing, self.cases, self.checking)
        self.exporting = Exporting(opened, image_list)
        self.learning.learnt.connect(self.advice.renew)
        self.live.learnt.connect(self.advice.renew)
        self.learning.learnt.connect(self.gallery.after_new_model)
        self.learning.learnt.connect(self.reviewing.warn_of_forgetting)
        self.undo_stack.undone.connect(self.gallery.follow_undo)
        self.history.edited.connect(self.gallery.close)  # Its questions name the old classes.

    def press_number(self, key: int) -> None:
        name = self.labelling.class_for_key(key)
        if self.gallery.listening:
            self.gallery.answer(name)
        elif name:
            self.labelling.choose(name)

    @property
    def can_undo(self) -> bool:
        return self.gallery.can_take_back if self.gallery.is_blind else self.undo_stack.can_undo

    def undo(self) -> None:
        if self.gallery.is_blind:
            self.gallery.take_back()
        else:
            self.undo_stack.undo()

    def make_subtype(self, name: str, parent: str) -> None:
        """Rename a class as a subtype and, if the model has learnt it, learn it as one."""
        project = self.opened.project
        (chosen,) = (c for c in project.classes if c.name == name)
        own_name = tree_of(tuple(project.classes)).short_name(project.classes.index(chosen))
        was_learnt, new_name = chosen in project.model.classes, f"{parent}{SEPARATOR}{own_name}"
        self.history.restyle_class(chosen, new_name, chosen.colour)
        self.labelling.choose(new_name)
        if was_learnt and project.has_unlearnt_labels:
            self.learning.learn()

    def next_step(self) -> str:
        project, image_list = self.opened.project, self.image_list
        if self.gallery.is_blind and not all(q.answer for q in self.gallery.questions):
            return "Name each marked nucleus in the gallery. The model's calls are hidden."
        if self.gallery.is_blind:
            return "Close the gallery, and the model's calls come back."
        if image_list.needs_relink:
            return "Show where this image is now, with Relink."
        if image_list.cached_slide is None:
            return "Open a tile, a slide or a folder of them."
        if image_list.needs_pixel_size:
            return "This image does not record its pixel size. Enter it below."
        if self.visible.is_partial and not self.visible.has_nuclei:
            return "Zoom in, and nuclei will appear."
        if self.pen.tool != Tool.CLICK:
            return "Put a few dozen outlines right, in different places. Then press Learn."
        if (name := self.advice.class_for_a_deep_step) and not project.has_unlearnt_labels:
            return f"The model misses many {name} nuclei. Try Teach > Deep step."
        is_unreviewed = project.versions.current.status == Status.UNREVIEWED
        if is_unreviewed and not (project.has_unlearnt_labels or self.live.is_on):
            return "Press F to flick between before and after. Then keep or discard the step."
        tally, known = project.labels.tally(), project.model.classes
        active = [c for c in project.classes if c not in known and c.name == self.labelling.active]
        if active and tally[active[0].name] < _ENOUGH_CLICKS:
            return f"Click about 20 varied {active[0].name} nuclei, in different places."
        latest = project.versions.all()[-1]
        if latest.status == Status.DISCARDED and latest.labels_digest == project.labels.digest():
            return "Change the labels, or remove a class, before you press Learn again."
        if self.live.is_on:
            return "Go on labelling, and the model follows. Review > Keep keeps a version."
        if project.has_unlearnt_labels:
            return "Press Learn."
        if self.comparing.has_before:
            return "Correct the model under Teach. When it is good, go on to Count."
        return "Add a class, or choose one and click the nuclei that the model got wrong."
