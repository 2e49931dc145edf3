"""Beats, phases, drift and rates, on curves with known answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from anatomotion.cardiac.beats import find_cycle
from anatomotion.cardiac.curves import strain_figures
from anatomotion.cardiac.result import Beat
from anatomotion.core.images import credible_times


def pulse(frames, period, start=0):
    return np.sin(np.pi * (np.arange(frames) + start) / period) ** 2


def sizes(*arguments):
    return (100 - 55 * pulse(*arguments)).tolist()


def test_phases_follow_the_cavity_unless_given():
    curve = [100, 60, 40, 80, 101]
    assert find_cycle(curve, True, 0).beat == Beat(0, 2)
    assert find_cycle(curve, True, 2).beat == Beat(4, 2)
    assert find_cycle(curve, True, 0, ed=3, es=1).beat == Beat(3, 1)
    assert find_cycle([40, 100], False, 0).beat == Beat(1, 0)


@given(st.integers(0, 19))
def test_a_loop_is_one_beat_wherever_it_begins(start):
    cycle = find_cycle(sizes(20, 20, start), True, None)
    assert cycle.beats == [Beat(-start % 20, (10 - start) % 20)]
    figures = strain_figures(*[-20 * pulse(20, 20, start)] * 2, cycle, list(range(0, 1000, 50)), False)
    assert (figures.peak_percent, figures.time_to_peak_ms) == (-20, 500)
    assert figures.systolic_rate_per_s == pytest.approx(-0.2 * np.pi, abs=0.015)
    assert figures.early_diastolic_rate_per_s == pytest.approx(0.2 * np.pi, abs=0.015)


@pytest.mark.parametrize("looped", [False, True])
def test_only_beats_with_both_phases_count(looped):
    curve = sizes(72, 20, 7)
    assert find_cycle(curve, looped, None).beats == [Beat(13, 23, 33), Beat(33, 43, 53), Beat(53, 63)]
    assert find_cycle(curve, looped, 40).beat.ed_frame == 33
    assert find_cycle(curve, looped, 0, index=2).beat.es_frame == 63
    assert find_cycle(curve, looped, 0, ed=32).beat == Beat(32, 43, 53)
    assert find_cycle(curve, looped, 0, ed=37).beat == Beat(37, 43)
    assert find_cycle(curve, looped, 0, es=44).beat == Beat(33, 44, 53)


def test_a_systole_that_the_clip_cuts_short_is_not_measured():
    assert find_cycle(sizes(20, 20, 8), False, None).beat == Beat(12, 2)


def test_an_atrial_kick_and_noise_start_no_beat():
    curve = [100, 90, 70, 50, 42, 45, 65, 84, 80, 82, 97] * 2 + [100, 92]
    assert [beat.es_frame for beat in find_cycle(curve, False, 0).beats] == [4, 15]
    assert len(find_cycle([100, 99, 100.5, 98.5, 100, 99, 100], False, 0).beats) == 1


def test_a_linear_drift_is_removed_exactly():
    cycle, true = find_cycle(sizes(24, 20), False, 0), -20 * pulse(24, 20)
    drifting = true + 0.15 * np.arange(24)
    corrected, raw = (strain_figures(drifting, drifting, cycle, None, switch) for switch in (True, False))
    assert corrected.curve_percent[:21] == pytest.approx(true[:21], abs=0.01)
    assert (corrected.drift_percent, raw.end_systolic_percent) == (3, -18.5)
    assert corrected.systolic_rate_per_s is None


def test_half_a_cycle_has_no_drift_and_no_diastolic_figures():
    cycle = find_cycle(sizes(11, 20), False, 0)
    figures = strain_figures(*[-20 * pulse(11, 20)] * 2, cycle, list(range(0, 550, 50)), True)
    assert (figures.end_systolic_percent, figures.peak_systolic_percent) == (-20, -20)
    assert figures.drift_percent is figures.peak_percent is figures.early_diastolic_rate_per_s is None


def test_a_peak_after_systole_is_told_from_the_systolic_one():
    figures = strain_figures(*[-20 * pulse(20, 20, -2)] * 2, find_cycle(sizes(20, 20), True, 0), None, False)
    assert (figures.peak_percent, figures.peak_systolic_percent) == (-20, -18.09)


@pytest.mark.parametrize(("step", "known"), [(0, False), (1, False), (1000, False), (35, True)])
def test_placeholder_frame_times_are_not_used(step, known):
    assert (credible_times(np.arange(5.0) * step, 5) is not None) is known
