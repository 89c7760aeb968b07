import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import binomtest, sem

import napari_ending as ending
from napari_ending.core.counting.census import Census
from napari_ending.core.counting.checks.evidence import Evidence
from napari_ending.core.counting.checks.members import Answers, estimate_members
from napari_ending.core.counting.checks.opinion import form_opinion
from napari_ending.core.counting.checks.sample import draw_sample


class Population:
    """Images of nuclei in a row, under a model whose errors differ from image to image."""

    def __init__(self, sizes, centre=-4.0, seed=0):
        random = np.random.default_rng(seed)
        self.censuses, self.truth = [], []
        for size in sizes:
            logits = random.normal(centre, 2.5, size)
            self.truth.append(random.random(size) < expit(logits + random.normal(-0.5, 0.7)))
            p = expit(logits)
            self.censuses.append(
                Census(
                    xy=np.stack([10 * np.arange(size), np.zeros(size)], 1).astype(np.float32),
                    radius_px=np.full(size, 3, np.float16),
                    channel=(p > 0.5).astype(np.uint8),
                    labelled=np.zeros(size, bool),
                    probabilities=np.stack([1 - p, p], 1).astype(np.float16),
                    names=("other", "rare"),
                )
            )
        self.cases = {image: f"case {image}" for image in range(len(sizes))}

    def draw(self, seed, count=100):
        return draw_sample(self.censuses.__getitem__, self.cases, "rare", count, seed)[:count]

    def evidence(self, sample):
        rows = zip(sample.image, sample.xy[:, 0].astype(int) // 10, strict=True)
        answers = ["rare" if self.truth[image][row] else "other" for image, row in rows]
        opinion = form_opinion(self.censuses.__getitem__, list(self.cases), sample, "rare")
        return Evidence("rare", sample, opinion, answers)


def test_a_textbook_stratified_sample_gives_the_textbook_total():
    """The total is the sum of each stratum's size times its sample's share."""
    sizes, asked, hits = np.array([[4000, 500, 120, 60], [20, 25, 30, 20], [0, 3, 18, 19]])
    band = np.repeat(np.arange(4), asked)
    is_member = np.concatenate([np.arange(n) < k for n, k in zip(asked, hits, strict=True)])
    answers = Answers(band, (asked / sizes)[band], is_member)
    members = estimate_members(sizes, sizes / 2, answers)
    assert members.value[:, 0] == pytest.approx([0, 60, 72, 57])


@pytest.mark.parametrize("hits", [10, 50, 80])
def test_an_even_sample_has_clopper_and_pearsons_interval(hits):
    sizes = np.array([0, 0, 0, 10**6])
    answers = Answers(np.full(100, 3), np.full(100, 1e-4), np.arange(100) < hits)
    _, low, high = estimate_members(sizes, sizes * hits / 100, answers)
    limits = np.quantile(low[3], 0.025) / 10**6, np.quantile(high[3], 0.975) / 10**6
    assert limits == pytest.approx(binomtest(hits, 100).proportion_ci(method="exact"), abs=0.005)


def test_a_models_confidence_in_its_calls_does_not_raise_their_lower_limit():
    """A later model's 19 calls, of which the three that were answered "yes" were the only true."""
    chances = 1 / np.array([1, 1, 5.5, 1, 5.9, 1, 3.9])
    answers = Answers(np.repeat([2, 3], [5, 2]), chances, np.isin(np.arange(7), [1, 5, 6]))
    _, low, _ = estimate_members(np.array([0, 0, 12, 7]), np.array([0, 0, 7, 6.2]), answers)
    assert np.quantile(low.sum(0), 0.025) == 3


def test_the_stated_chances_are_those_of_the_draw():
    population, totals = Population([150, 400, 30]), []
    for seed in range(150):
        sample = population.draw(seed, 40)
        totals.append(np.bincount(sample.image, 1 / sample.chances(), 3))
    assert (abs(np.mean(totals, 0) - [150, 400, 30]) < 3 * sem(totals)).all()
    assert (sem(totals) < [7, 12, 2]).all()


@pytest.mark.parametrize("centre", [-6, -0.5])
def test_intervals_hold_the_truth_and_beat_an_even_sample(centre):
    population = Population([1500] * 4, centre)
    truth = sum(map(np.sum, population.truth))
    counts = [
        population.evidence(population.draw(s)).result(population.cases).count for s in range(50)
    ]
    assert np.mean([count.low <= truth <= count.high for count in counts]) >= 0.92
    even = np.sqrt(truth * (6000 - truth) / 100)
    assert np.sqrt(np.mean([(count.value - truth) ** 2 for count in counts])) < 0.8 * even


@given(st.lists(st.integers(0, 300), min_size=1, max_size=12).filter(any), st.integers(0, 99))
def test_every_case_is_asked_about_and_no_nucleus_twice(sizes, seed):
    population = Population(sizes)
    sample = population.draw(seed)
    assert len(sample) == min(100, sum(sizes))
    assert len({(image, x) for image, (x, _) in zip(sample.image, sample.xy, strict=True)}) == len(
        sample
    )
    assert set(sample.image) == set(np.flatnonzero(sizes))
    count = population.evidence(sample).result(population.cases).count
    assert 0 <= count.low <= count.value <= count.high <= sum(sizes)
    if sum(sizes) <= 100:
        assert count.low == count.high == sum(map(np.sum, population.truth))


def test_a_case_of_false_calls_is_named_and_one_with_few_answers_has_no_count():
    population = Population([1500, 1500, 1500, 40], centre=-3)
    population.truth[1][:] = False
    evidence = population.evidence(population.draw(0))
    assert evidence.result(population.cases).least_trusted[0].case == "case 1"
    assert evidence.count_on([1]).value == 0
    assert evidence.count_on([3]) is None


def test_labelled_nuclei_are_counted_as_they_are_and_never_asked_about():
    population = Population([90], centre=0)
    census = population.censuses[0]
    census.labelled[:30], census.channel[:30], population.truth[0][:30] = True, 1, True
    sample = population.draw(0)
    assert sample.xy[:, 0].min() == 300
    assert (
        population.evidence(sample).result(population.cases).count.value
        == population.truth[0].sum()
    )


def test_from_python(model, tile, patch_nuclei, patch):
    check = ending.draw_check(model, tile.parent, "Inflammatory", count=60, mpp=0.5, seed=0)
    assert len(check.questions) == 60 and {q.image for q in check.questions} == {tile}

    def answers(questions):
        near = [np.hypot(*(patch_nuclei.xy - (x, y)).T).argmin() for _, x, y in questions]
        return patch_nuclei.classes[near].tolist()

    result = check.estimate(answers(check.questions))
    assert result.precision.value == result.recall.value == pytest.approx(1)
    assert result.count.value == pytest.approx(patch_nuclei.counts["inflammatory"])
    assert "never found" in str(result)
    longer = check.extended(150)
    assert longer.questions[:60] == check.questions
    assert longer.estimate(answers(longer.questions)).count.low > result.count.low

    merged = ending.merge_classes(model, "epithelial", "inflammatory")
    later = longer.for_model(merged).estimate(answers(longer.questions))
    true_precision = result.count.value / later.calls
    assert later.precision.low <= true_precision <= later.precision.high < 0.95

    with pytest.raises(ending.EndingError, match="59 of 60"):
        check.estimate([None, *answers(check.questions)[1:]])
    with pytest.raises(ending.EndingError, match="no class"):
        ending.draw_check(model, tile, "eosinophil", mpp=0.5)
