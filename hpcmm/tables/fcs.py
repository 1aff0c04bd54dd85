"""Flow and mass cytometry files, FCS 2.0 to 3.2, as linear and compensated readings.

FlowIO reads the keywords. The events are read here, since it knows neither the mixed types of FCS 3.2 nor 24-bit
integers, and scales some channels against the standard.
"""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from hpcmm.errors import InputError
from hpcmm.tables.layout import check_size, expected_in
from hpcmm.tables.spillover import compensate_spillover
from hpcmm.tables.table import Table

MAX_DATA_SETS = 2000


@dataclass(frozen=True)
class _DataSet:
    """`keywords` are in lower case, without the `$`. Offsets count from `start`."""

    start: int
    header: dict
    keywords: dict[str, str]

    def each(self, suffix: str, default: str | None = None) -> list[str]:
        """Every channel's $Pn keyword."""
        keys = (f"p{number}{suffix}" for number in range(1, int(self.keywords["par"]) + 1))
        return [self.keywords[key] if default is None else self.keywords.get(key) or default for key in keys]


def read_fcs(path: Path, content: bytes, expect: Sequence[str], sheet: str | None, compensate: bool) -> Table:
    notes = ["Each FCS channel answers to its stain and to its detector."]
    try:
        chosen = _choose(path, _data_sets(path, content), expect, sheet, notes)
        detectors, stains = chosen.each("n"), chosen.each("s", "")
        data = _linear(chosen, _stored(path, content, chosen), notes)
    except InputError:
        raise
    except Exception as error:  # FlowIO lets many kinds through on a damaged file.
        cause = f"it lacks the keyword ${str(error.args[0]).upper()}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} cannot be read as FCS ({cause}). Export it again.") from None
    notes += compensate_spillover(str(path), chosen.keywords, detectors, stains, data, compensate)
    return Table(
        str(path),
        [stain or detector for stain, detector in zip(stains, detectors, strict=True)],
        data,
        np.arange(len(data[0])) + 1,
        aliases={detector: index for index, detector in enumerate(detectors)},
        notes=notes,
        row_word="event",
    )


def _data_sets(path: Path, content: bytes) -> list[_DataSet]:
    from flowio import FlowData

    found, start = [], 0
    while True:
        read = FlowData(io.BytesIO(content), only_text=True, ignore_offset_discrepancy=True, nextdata_offset=start)
        delimiter = chr(content[start + read.header["text_start"]])
        # An empty value joins its keyword to the next, like a delimiter that is doubled to escape it.
        keywords = {key.rpartition(delimiter)[2].strip(): value.strip() for key, value in read.text.items()}
        # Optional keywords, the spillover matrix among them, may stand in a supplement.
        first, last = (start + int(keywords.get(key) or 0) for key in ("beginstext", "endstext"))
        pairs = content[first + 1 : last + 1].decode(errors="replace").split(delimiter)
        supplement = {key.lower().lstrip("$"): value for key, value in zip(pairs[::2], pairs[1::2], strict=False)}
        found.append(_DataSet(start, read.header, supplement | keywords))
        if (step := int(keywords.get("nextdata") or 0)) <= 0:
            return found
        check_size(str(path), len(found) + 1, MAX_DATA_SETS, "data sets")
        start += step


def _choose(path: Path, sets: list[_DataSet], expect: Sequence[str], sheet: str | None, notes: list[str]) -> _DataSet:
    # Beckman Coulter's .lmd files hold the same cells twice: as displayed, and then in full resolution.
    is_pair = len(sets) == 2 and int(sets[0].keywords["tot"]) == int(sets[1].keywords["tot"])
    if sheet in [str(number + 1) for number in range(len(sets))]:
        index = int(sheet or 1) - 1
    elif sheet is None and len(sets) == 1:
        index = 0
    elif sheet is None and is_pair and sets[0].header["version"] < sets[1].header["version"]:
        first, second = (expected_in([*one.each("n"), *one.each("s", "")], expect) for one in sets)
        index = int(second >= max(first, 1))
    else:
        raise InputError(f'{path} holds FCS data sets 1 to {len(sets)}. Choose one by its number: sheet = "1".')
    if len(sets) > 1:
        notes.append(f"Read data set {index + 1} of the {len(sets)} in the file.")
    return sets[index]


def _stored(path: Path, content: bytes, one: _DataSet) -> list[np.ndarray]:
    """Each channel's values as the file has them: floats, or unsigned integers."""
    keywords, count = one.keywords, int(one.keywords["tot"])
    if keywords.get("mode", "L").upper() != "L":
        raise ValueError("it holds histograms, and no list of events")
    order = [int(place) for place in keywords["byteord"].split(",")]
    if order not in (sorted(order), sorted(order, reverse=True)):
        raise ValueError(f"its byte order is {keywords['byteord']}")
    types = [kind.upper() for kind in one.each("datatype", keywords["datatype"])]
    allowed = {"I": range(8, 65, 8), "F": [32], "D": [64]}
    for kind, bits in zip(types, one.each("b"), strict=True):
        if kind not in allowed or int(bits) not in allowed[kind]:
            raise ValueError(f"it has values of type {kind} in {bits} bits")
    if count < 1:
        raise InputError(f"{path} holds no events. Export it again.")
    check_size(str(path), count * len(types))
    ends = np.cumsum([int(bits) // 8 for bits in one.each("b")]).tolist()
    size = count * ends[-1]
    events = np.frombuffer(content, np.uint8, size, one.start + _data_start(one, size)).reshape(count, -1)

    channels = []
    for kind, span, octets in zip(types, one.each("r"), np.split(events, ends[:-1], axis=1), strict=True):
        rising = octets if order == sorted(order) else octets[:, ::-1]
        if kind == "I":
            # Bits beyond the range may hold an instrument's flags.
            used = min(64, (math.ceil(float(span)) - 1).bit_length()) if float(span) > 0 else 64
            padded = np.ascontiguousarray(np.pad(rising, ((0, 0), (0, 8 - rising.shape[1]))))
            channels.append(padded.view("<u8")[:, 0] & np.uint64(2**used - 1))
        else:
            channels.append(np.ascontiguousarray(rising).view(f"<f{rising.shape[1]}")[:, 0])
    return channels


def _data_start(one: _DataSet, size: int) -> int:
    """The header and the keywords each say where the events are, and many writers put the end one byte off."""
    stated = [
        (one.header["data_start"], one.header["data_stop"]),
        (int(one.keywords.get("begindata") or 0), int(one.keywords.get("enddata") or 0)),
    ]
    starts = {first for first, last in stated if first and abs(last - first + 1 - size) <= 1}
    if len(starts) != 1:
        raise ValueError(f"its offsets do not fit its {int(one.keywords['tot']):,} events")
    return starts.pop()


def _linear(one: _DataSet, channels: list[np.ndarray], notes: list[str]) -> list[np.ndarray]:
    """Only integers can be logarithmic ($PnE), and only a linear channel has a gain ($PnG)."""
    data, done = [], set()
    described = zip(channels, one.each("n"), one.each("e", "0,0"), one.each("g", "1"), one.each("r"), strict=True)
    for stored, detector, amplification, gain, span in described:
        values, (decades, lowest) = stored.astype(float), map(float, amplification.split(","))
        if detector.lower() == "time":
            values *= float(one.keywords.get("timestep") or 1)
        elif decades > 0 and stored.dtype.kind == "u":
            values = 10 ** (decades * values / float(span)) * (lowest or 1)
            done.add("Log amplification is undone.")
        elif float(gain) not in (0, 1):
            values /= float(gain)
            done.add("Gain is undone.")
        if decades > 0 and stored.dtype.kind == "f":
            done.add("Floats are taken to be linear, as the standard says, although $PnE calls some logarithmic.")
        data.append(values)
    notes += sorted(done)
    return data
