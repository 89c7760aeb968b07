from napari_ending.cli import app

app(prog_name="napari-ending")
