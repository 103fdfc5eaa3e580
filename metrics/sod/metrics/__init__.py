"""The metrics by name. Each ratio of ``RATIOS`` has seven variants."""

from ....utils.interfaces import Metric
from ....utils.registry import Registry
from ..batch import SodBatch
from .ratios import RATIOS

_RATIO_VARIANTS = frozendict(
    {
        "": ".thresholds:RatioCurve",
        "bi": ".thresholds:PooledRatio",
        "sample_bi": ".thresholds:MeanRatio",
        "si_bi": ".size_invariant:PooledTargetRatio",
        "si_sample_bi": ".size_invariant:MeanTargetRatio",
        "si_": ".size_invariant:TargetRatioSummary",
        "si_overall_": ".size_invariant:TargetRatioCurve",
    }
)

METRICS: Registry[type[Metric[SodBatch]]] = Registry(
    "metric",
    {
        "sm": ".s_measure:SMeasure",
        "wfm": ".weighted_f:WeightedFMeasure",
        "msiou": ".multiscale_iou:MultiscaleIou",
        "mae": ".image_mean:MeanAbsoluteError",
        "em": ".thresholds:RatioCurve",
        "cm": ".context_measure:ContextMeasure",
        "hce": ".correction_effort:CorrectionEffort",
        "bimsiou": ".multiscale_iou:MultiscaleIou",
        "graymsiou": ".multiscale_iou:MultiscaleIouCurve",
        "auc": ".thresholds:AreaUnderCurve",
        "si_auc": ".size_invariant:TargetAreaUnderCurve",
        "si_mae": ".size_invariant:TargetMeanAbsoluteError",
        **{prefix + name: target for prefix, target in _RATIO_VARIANTS.items() for name in RATIOS},
    },
    __package__,
)
