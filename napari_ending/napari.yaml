name: napari-ending
display_name: ENDING
visibility: public
categories: [Annotation, Segmentation]
contributions:
  commands:
    - id: napari-ending.teach
      title: Teach a nucleus class
      python_name: napari_ending.plugin.widgets.loader:PanelLoader
    - id: napari-ending.read_slide
      title: Open an H&E slide
      python_name: napari_ending.plugin.file_io:get_reader
    - id: napari-ending.write_nuclei
      title: Save nuclei
      python_name: napari_ending.plugin.file_io:write_nuclei
    - id: napari-ending.sample_stroma
      title: Open the stroma sample
      python_name: napari_ending.plugin.file_io:sample_stroma
    - id: napari-ending.sample_nest
      title: Open the tumour nest sample
      python_name: napari_ending.plugin.file_io:sample_nest
  widgets:
    - command: napari-ending.teach
      display_name: Teach a nucleus class
  menus:
    napari/layers/classify:
      - command: napari-ending.teach
    napari/layers/segment:
      - command: napari-ending.teach
  readers:
    - command: napari-ending.read_slide
      accepts_directories: true
      filename_patterns:
        ["*.svs", "*.ndpi", "*.mrxs", "*.scn", "*.dcm", "*.bif", "*.vms", "*.vmu", "*.svslide",
         "*.czi", "*.avs", "*.tif", "*.tiff", "*.btf", "*.qptiff", "*.tf2", "*.tf8", "*.zarr"]
  writers:
    - command: napari-ending.write_nuclei
      display_name: Nuclei of an ENDING overlay
      # With one type alone, napari would prefer this writer to its own for every image.
      layer_types: [image, "shapes?"]
      filename_extensions: [.geojson, .csv, .tif]
  sample_data:
    - key: stroma
      display_name: Ovarian carcinoma, stroma (H&E)
      command: napari-ending.sample_stroma
    - key: nest
      display_name: Ovarian carcinoma, tumour nest (H&E)
      command: napari-ending.sample_nest
