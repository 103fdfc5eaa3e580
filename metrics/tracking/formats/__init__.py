"""The tracking formats. Each is imported only when a dataset uses it."""

from ....utils.registry import Registry
from .base import AnyReader

FORMATS: Registry[type[AnyReader]] = Registry(
    "format",
    {
        "motchallenge": ".mot:MotChallenge",
        "headtracking": ".mot:HeadTracking",
        "personpath22": ".mot:PersonPath",
        "cmc": ".mot:Cmc",
        "kitti": ".kitti:Kitti",
        "bdd100k": ".bdd100k:Bdd100k",
        "mots": ".mots:Mots",
        "kitti_mots": ".mots:KittiMots",
        "davis": ".davis:Davis",
        "robmots": ".robmots:RobMots",
        "youtube_vis": ".youtube_vis:YouTubeVis",
        "tao": ".tao:Tao",
        "tao_ow": ".tao:TaoOpenWorld",
        "burst": ".burst:Burst",
    },
    __package__,
)
