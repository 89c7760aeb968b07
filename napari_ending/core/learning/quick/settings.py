"""The numbers that shape a quick step. `python -m benchmarks.tuning` varies each of them."""

from dataclasses import dataclass, replace

TYPICAL_CLICKS = 20


@dataclass(frozen=True)
class Settings:
    """A weight is the total for a group of nuclei, which they share equally."""

    # Whitening
    context_weight: float = 2.5
    components: int = 200
    whitening: float = 0.38
    """Each component is divided by this power of its variance. 0.5 would whiten fully."""

    # Label enhancement
    ranking_ridge: float = 0.13
    edge_quantile: float = 1 / 3
    """A class's edge is the score that all but this share of its labels reach."""
    gap: float = 0.9
    """Tissue must score this many logits below the edge to count against the class."""
    one_image_gap: float = 2.0
    """The same for the bank, divided by the number of images that the class's labels span."""
    common_fall: float = 6.0
    """How much further, for a class that is all of the tissue."""
    prior: int = 1000
    """A class's share is judged as if the tissue had this many more nuclei, none of the class."""
    subtype_prior: int = 50
    largest_share: float = 0.65
    """No class is taken to be more of the tissue, so that something is left to count against it."""
    enough_clicks: int = 12
    """With fewer, a class may have only a part of the tissue, in proportion to their square."""

    # Taught heads
    label_weight: float = 50.0
    """Of `TYPICAL_CLICKS` labels. It grows with the square root of their number."""
    tissue_weight: float = 1000.0
    bank_weight: float = 250.0
    smallest_sample: int = 500
    """Fewer nuclei than this have only their share of a group's weight."""
    ridge: float = 0.03

    # What three of those become as the tissue dwindles from enough to nothing. A head that has met
    # little of a laboratory must stay close to its labels, and lean on the bank.
    enough_tissue: int = 1000
    scarce_gap: float = 0.3
    scarce_label_weight: float = 20.0
    scarce_bank_weight: float = 1000.0

    # Corrections, in which each label weighs 1
    anchor_weight: float = 350.0
    """Of the base heads' own opinion, on the tissue and again on the bank."""
    correction_ridge: float = 3.0

    # The local term
    margin: float = 2.0
    """The lead, in logits, that it gives a label's own class."""

    def for_tissue(self, count: int) -> Settings:
        """These settings, for a tissue sample of `count` nuclei."""
        scarcity = max(1 - count / self.enough_tissue, 0)

        def between(plentiful: float, scarce: float) -> float:
            return plentiful + scarcity * (scarce - plentiful)

        return replace(
            self,
            gap=between(self.gap, self.scarce_gap),
            label_weight=between(self.label_weight, self.scarce_label_weight),
            bank_weight=between(self.bank_weight, self.scarce_bank_weight),
        )

    def each(self, total: float, count: int) -> float:
        """The weight of one nucleus in a sample of `count`."""
        return total / max(count, self.smallest_sample)


DEFAULTS = Settings()
