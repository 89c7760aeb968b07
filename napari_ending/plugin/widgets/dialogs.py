"""Modal questions. Each calls `then` with the answer, unless the user cancels."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from qtpy.QtCore import Qt
from qtpy.QtGui import QColor
from qtpy.QtWidgets import (
    QCheckBox,
    QColorDialog,
    QDialog,
    QDialogButtonBox,
    QFileDialog,
    QInputDialog,
    QLabel,
    QMessageBox,
    QVBoxLayout,
    QWidget,
)

MODELS = "Models (*.ending)"


def patterns(title: str, suffixes: Iterable[str]) -> str:
    listed = " ".join(f"*{suffix} *{suffix.upper()}" for suffix in suffixes)
    return f"{title} ({listed});;All files (*)"


def files(parent: QWidget, title: str, kinds: str, then: Callable[[list[Path]], Any]) -> None:
    if names := QFileDialog.getOpenFileNames(parent, title, filter=kinds)[0]:
        then([Path(name) for name in names])


def file(parent: QWidget, title: str, kinds: str, then: Callable[[Path], Any]) -> None:
    if name := QFileDialog.getOpenFileName(parent, title, filter=kinds)[0]:
        then(Path(name))


def folder(parent: QWidget, title: str, then: Callable[[Path], Any]) -> None:
    if name := QFileDialog.getExistingDirectory(parent, title):
        then(Path(name))


def new_name(parent: QWidget, title: str, proposal: str, then: Callable[[Path], Any]) -> None:
    if name := QFileDialog.getSaveFileName(parent, title, proposal)[0]:
        then(Path(name))


def text(parent: QWidget, title: str, proposal: str, then: Callable[[str], Any]) -> None:
    answer, accepted = QInputDialog.getText(parent, title, f"{title}:", text=proposal)
    if accepted:
        then(answer)


def colour(parent: QWidget, proposal: str, then: Callable[[str], Any]) -> None:
    if (answer := QColorDialog.getColor(QColor(proposal), parent)).isValid():
        then(answer.name())


def confirm(parent: QWidget, question: str, then: Callable[[], Any]) -> None:
    choices = QMessageBox.StandardButton
    box = QMessageBox(
        QMessageBox.Icon.Question, "ENDING", question, choices.Yes | choices.No, parent
    )
    box.setTextFormat(Qt.TextFormat.PlainText)
    if box.exec() == choices.Yes:
        then()


def options(
    parent: QWidget, question: str, titles: Iterable[str], then: Callable[[list[bool]], Any]
) -> None:
    """Boxes to untick."""
    dialog = QDialog(parent)
    dialog.setWindowTitle("ENDING")
    boxes = [QCheckBox(title) for title in titles]
    for box in boxes:
        box.setChecked(True)
    choices = QDialogButtonBox.StandardButton
    buttons = QDialogButtonBox(choices.Ok | choices.Cancel)
    buttons.accepted.connect(dialog.accept)
    buttons.rejected.connect(dialog.reject)
    column = QVBoxLayout(dialog)
    for widget in (QLabel(question), *boxes, buttons):
        column.addWidget(widget)
    is_accepted, ticked = dialog.exec(), [box.isChecked() for box in boxes]
    dialog.deleteLater()
    if is_accepted:
        then(ticked)
