"""Descriptions of models in earlier formats, as the current format has them."""

from typing import Any

FORMAT_1_TAGS = {
    "calibration.GenderCalibration": "logistic",
    "calibration.Interval": "interval",
    "children.AllAges": "all_ages",
    "link.Link": "link",
    "model.Predictor": "predictor",
    "normalisation.Affine": "affine",
    "normalisation.Quantiles": "quantiles",
    "novelty.Neighbours": "neighbours",
    "novelty.Novelty": "novelty",
    "projection.Projection": "projection",
    "regressor.Kernel": "kernel",
    "regressor.Regressor": "regressor",
    "ridge.Ridge": "regressor",
    "system.Head": "head",
    "system.Member": "member",
    "system.System": "system",
}
FORMAT_1_FIELDS = {
    ("regressor.Regressor", "normaliser"): "transform",
    ("ridge.Ridge", "landmarks"): "support",
}


def from_format_1(description: Any) -> Any:
    """Format 1 named each part by its Python module and class."""
    if isinstance(description, list):
        return [from_format_1(item) for item in description]
    if not isinstance(description, dict) or "fields" not in description:
        return description
    part = description.get("part", "")
    fields = {
        FORMAT_1_FIELDS.get((part, name), name): from_format_1(item)
        for name, item in description["fields"].items()
    }
    return {"fields": fields} | ({"part": FORMAT_1_TAGS.get(part, part)} if part else {})
