"""Survival data: which value is the event, and when a time needs one."""

import numpy as np
import pandas as pd
import pytest

import mdcscreen as ms

ROW_COUNT = 60
IS_OBSERVED = np.arange(ROW_COUNT) % 3 > 0


def create_frame(status_name, censored, observed, time_name="time"):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(ROW_COUNT, 4))).add_prefix("g")
    frame[time_name] = rng.exponential(np.exp(frame.g1))
    frame[status_name] = np.where(IS_OBSERVED, observed, censored)
    return frame


def assert_reads_event(frame, event):
    result = ms.screen(frame, "time", event=event)
    expected = ms.screen(frame.iloc[:, :4], frame.time, event=IS_OBSERVED)
    np.testing.assert_array_equal(result.scores, expected.scores)
    return " ".join(result.reading.remarks)


@pytest.mark.parametrize(
    ("name", "censored", "observed"),
    [
        ("status", "Alive", "Dead"),
        ("OS_STATUS", "0:LIVING", "1:DECEASED"),
        ("OS_STATUS", "1:LIVING", "0:DECEASED"),
        ("DFS_STATUS", "DiseaseFree", "Recurred/Progressed"),
        ("DSS_STATUS", "0:ALIVE OR DEAD TUMOR FREE", "1:DEAD WITH TUMOR"),
        ("outcome", "no relapse", "relapse"),
        ("censored", "censored", "not censored"),
        ("died", "No", "Yes"),
        ("uncensored", 0, 1),
        ("status", 1, 2),
    ],
)
def test_status_is_read_and_the_summary_names_the_event(name, censored, observed):
    remarks = assert_reads_event(create_frame(name, censored, observed), name)
    assert f"Took '{observed}' in '{name}' as the event and '{censored}' as censored" in remarks


@pytest.mark.parametrize(
    "name", ["censored", "CNSR", "is_alive", "osCensor", "cens", "survived", "event_free"]
)
def test_reversed_name_needs_the_value_of_the_event(name):
    frame = create_frame(name, 1, 0)
    with pytest.raises(ms.InputError, match=f"1 marks a censored time.*'{name}=0'"):
        ms.screen(frame, "time", event=name)
    with pytest.raises(ms.InputError, match="as a NumPy array"):
        ms.screen(frame.iloc[:, :4], frame.time, event=frame[name])
    assert_reads_event(frame, f"{name}=0")


@pytest.mark.parametrize(("censored", "observed"), [("A", "D"), ("relapse", "death"), (0, 2)])
def test_unclear_labels_need_the_value_of_the_event(censored, observed):
    frame = create_frame("status", censored, observed)
    with pytest.raises(ms.InputError, match=r"unclear.*'status=VALUE'"):
        ms.screen(frame, "time", event="status")
    with pytest.raises(ms.InputError, match="no value of 'status' named 'other'"):
        ms.screen(frame, "time", event="status=other")
    assert_reads_event(frame, f"status={observed}")


@pytest.mark.parametrize(
    ("time_name", "name", "censored", "observed"),
    [
        ("OS_MONTHS", "OS_STATUS", "0:LIVING", "1:DECEASED"),
        ("futime", "fustat", 0, 1),
        ("AVAL", "CNSR", 1, 0),
        ("os_days", "Censored_Flag", True, False),
        ("os_days", "right_censored", 1, 0),
        ("os_days", "survived", 1, 0),
        ("duration", "event_observed", 0, 1),
        ("tenure_months", "churned", 0, 1),
        ("time", "status", "C", "D"),
        ("days_to_last_followup", "vital_status", True, False),
        ("survival", "last contact", "Alive", "Dead"),
    ],
)
def test_time_beside_a_status_needs_event(time_name, name, censored, observed):
    with pytest.raises(ms.InputError, match=f"'{name}' suggests.*`event`"):
        ms.screen(create_frame(name, censored, observed, time_name), time_name)


@pytest.mark.parametrize(
    ("response_name", "name", "first", "second"),
    [
        ("time", "smoking_status", 0, 1),
        ("time", "sex", "0:FEMALE", "1:MALE"),
        ("age_years", "vital_status", "Alive", "Dead"),
        ("weight", "status", "single", "married"),
    ],
)
def test_other_columns_are_not_a_status(response_name, name, first, second):
    result = ms.screen(create_frame(name, first, second, response_name), response_name)
    assert len(result.scores) == 5
