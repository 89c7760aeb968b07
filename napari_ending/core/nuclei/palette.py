"""The colours that new classes are given, in order.

The first three are the bundled model's. The rest were picked for their distance, in CIELAB, from
those before them and from the colours of H&E, with normal sight and with each kind of dichromacy.
"""

PALETTE = (
    *("#ff6600", "#00d5ff", "#ffee00"),
    *("#0030ff", "#aaee88", "#005000", "#0088ff", "#bb6633", "#000077", "#00b578", "#662233"),
)
