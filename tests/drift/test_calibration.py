import random
import statistics

import pytest

from pilothouse.drift import Monitor, Profile, calibrate
from pilothouse.model.errors import UsageError
from tests.drift.steps import call, fail, warnings, work


def noisy_run(rng):
    """An agent whose calls often fail, and which sometimes polls."""
    steps = [
        call("run", f"out {n}", error=rng.random() < 0.4, n=n, pad="x" * rng.randrange(40))
        for n in range(rng.randint(4, 12))
    ]
    return steps + [call("poll")] * rng.choice([0, 0, 1, 3, 4, 5])


@pytest.mark.parametrize(("past", "rate"), [(19, 0.05), (60, 0.05), (40, 0.2)])
def test_the_rate_holds_on_new_runs(past, rate):
    rng, rates = random.Random(past), []
    for _ in range(40):
        profile = calibrate([(noisy_run(rng), True) for _ in range(past)], rate)
        rates += [bool(warnings(noisy_run(rng), profile=profile)) for _ in range(40)]
    assert rate / 5 < statistics.mean(rates) <= rate
    assert statistics.mean(bool(warnings(noisy_run(rng))) for _ in range(200)) > 0.4


def test_a_tidy_agent_is_held_to_its_own_standard():
    profile = calibrate([(work(4 + n % 5), True) for n in range(100)] + [([fail()] * 9, False)])
    assert (profile.good_runs, profile.tolerated) == (100, {})
    assert profile.bound <= 0.05
    stumble = [*work(2), fail(n=1), fail(n=2)]
    assert (warnings(stumble), warnings(stumble, profile=profile)) == ([], ["no_progress"])
    assert (warnings(work(99)), warnings(work(99), profile=profile)) == ([], ["runaway_spend"])
    assert warnings([fail(), *work(5)], profile=profile) == []


def test_a_habit_is_tolerated_only_as_far_as_good_runs_took_it():
    profile = calibrate([([call("poll")] * 6, True)] * 30)
    assert warnings([call("poll")] * 6, profile=profile) == []
    assert warnings([call("poll")] * 7, profile=profile) == ["tool_loop"]


def test_a_failing_loop_is_never_tolerated_and_the_bound_says_so():
    runs = [([fail()] * 3, True)] * 10 + [(work(3), True)] * 30
    profile = calibrate(runs)
    assert warnings([fail()] * 3, profile=profile) == ["failing_loop"]
    assert profile.bound > 0.25


@pytest.mark.parametrize("good", [0, 18])
def test_too_few_good_runs_keep_the_defaults_and_promise_nothing(good):
    profile = calibrate([(work(3), True)] * good + [(work(3), False)] * 50)
    assert profile == Profile(good_runs=good, bound=None)
    assert warnings([fail(n=n) for n in range(3)], profile=profile) == ["no_progress"]


def test_a_profile_survives_its_file(tmp_path):
    rng, path = random.Random(1), tmp_path / "profile.json"
    profile = calibrate([(noisy_run(rng), True) for _ in range(100)])
    profile.save(path)
    assert Profile.load(path) == profile
    assert path.stat().st_size < 400
    path.write_text(profile.to_json(), encoding="utf-16")
    assert warnings([call("poll")] * 4, profile=path) == []


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not JSON"),
        ("[]", "not a profile"),
        ('{"version": 2}', "version is 2"),
        ('{"version": 1, "wast": 2}', "Did you mean 'waste'"),
        ('{"version": 1, "waste": "2"}', "must be a number"),
        ('{"version": 1, "waste": NaN}', "must be a number"),
        ('{"version": 1, "waste": 1, "waste": 2}', "twice"),
        ('{"version": 1, "spend": 5}', "usual_spend"),
        ('{"version": 1, "false_alarm_rate": 5}', "0.05 for 5%"),
        ('{"version": 1, "tolerated": {"tool-loop": 4}}', "Did you mean 'tool_loop'"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(tmp_path, text, cause):
    (tmp_path / "p.json").write_text(text)
    with pytest.raises(UsageError, match=rf"p\.json: .*{cause}"):
        Monitor(profile=tmp_path / "p.json")
