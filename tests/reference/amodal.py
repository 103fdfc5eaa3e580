"""APQ, APQ_ref, APC and PQ by their definitions: full pixel masks, one pair at a time.

A frame is a label image and, by instance value, a dict of boolean masks and the flag `occluded`.
In the sums, S is IoU, N an instance count, C coverage and A area; v is visible and o occluded.
"""

from collections import Counter, defaultdict, namedtuple

import numpy as np
from scipy.optimize import linear_sum_assignment

Instance = namedtuple("Instance", "class_id visible amodal occlusion occluded")


def compute_iou(x, y):
    return (x & y).sum() / ((x | y).sum() + 1e-8)


def compute_class_image(image):
    return np.where(image < 1000, image, image // 1000)


def list_instances(image, entries, stuff, is_ground_truth):
    instances = []
    for value in np.unique(image[image >= 1000]).tolist():
        if value // 1000 in stuff:
            continue
        entry, visible = entries[value], image == value
        flag = entry.get("occluded") if is_ground_truth else None
        if flag is False:
            instances.append(Instance(value // 1000, visible, visible, visible & False, False))
        else:
            amodal = entry["amodal_mask"]
            occlusion = entry.get("occlusion_mask", amodal & ~visible)
            instances.append(
                Instance(value // 1000, visible, amodal, occlusion, flag or occlusion.any())
            )
    return instances


def accumulate_apq(sums, gt_instances, pred_instances, void):
    cost = np.full((len(gt_instances), len(pred_instances)), 100.0)
    for i, j in np.ndindex(cost.shape):
        if gt_instances[i].class_id == pred_instances[j].class_id:
            cost[i, j] = 1 - compute_iou(gt_instances[i].amodal, pred_instances[j].amodal)
    assigned = dict(zip(*linear_sum_assignment(cost), strict=True))
    matches = {i: j for i, j in assigned.items() if cost[i, j] < 1}
    for i, gt in enumerate(gt_instances):
        class_sums = sums[gt.class_id]
        if i not in matches:
            class_sums.update(APQ_FN=1, APQ_occluded_FN=int(gt.occluded))
            continue
        pred = pred_instances[matches[i]]
        class_sums.update(APQ_TP=1, Sv=compute_iou(gt.visible, pred.visible))
        if gt.occluded:
            class_sums.update(APQ_occluded_TP=1, So=compute_iou(gt.occlusion, pred.occlusion))
        elif pred.occluded:
            class_sums.update(APQ_occluded_FP=1)
    counted_predictions = {
        j: pred
        for j, pred in enumerate(pred_instances)
        if gt_instances or compute_iou(pred.visible, void) <= 0.5
    }
    for j, pred in counted_predictions.items():
        if j not in matches.values():
            sums[pred.class_id].update(APQ_FP=1, APQ_occluded_FP=int(pred.occluded))

    if not (gt_instances and pred_instances):
        for first in (gt_instances or list(counted_predictions.values()))[:1]:
            sums[first.class_id].update(Nv=1, No=int(first.occluded))
        return
    for i, j in assigned.items():
        gt, pred = gt_instances[i], pred_instances[j]
        occluded = gt.occluded or (pred.class_id == gt.class_id and pred.occluded)
        sums[gt.class_id].update(Nv=1, No=int(occluded))
    for j in counted_predictions.keys() - assigned.values():
        sums[pred_instances[j].class_id].update(Nv=1, No=int(pred_instances[-1].occluded))


def accumulate_apc(sums, gt_instances, pred_instances, void):
    for gt in gt_instances:
        visible_iou = occluded_iou = 0
        for pred in pred_instances:
            if (
                pred.class_id == gt.class_id
                and compute_iou(gt.visible, pred.visible & ~void) > visible_iou
            ):
                visible_iou = compute_iou(gt.visible, pred.visible & ~void)
                occluded_iou = compute_iou(gt.occlusion, pred.occlusion)
        sums[gt.class_id].update(Cv=visible_iou * gt.visible.sum(), Av=gt.visible.sum())
        sums[gt.class_id].update(Co=occluded_iou * gt.occlusion.sum(), Ao=gt.occlusion.sum())


def accumulate_pq(class_sums, gt_masks, pred_masks, void, crowd):
    ious = {
        (i, j): (x & y).sum() / (x | (y & ~void)).sum()
        for i, x in enumerate(gt_masks)
        for j, y in enumerate(pred_masks)
    }
    matches = {j: value for (_, j), value in ious.items() if value > 0.5}
    class_sums.update(
        S=sum(matches.values()), PQ_TP=len(matches), PQ_FN=len(gt_masks) - len(matches)
    )
    for j, y in enumerate(pred_masks):
        if j not in matches and (y & (void | crowd)).sum() / y.sum() <= 0.5:
            class_sums.update(PQ_FP=1)


def accumulate_frame(sums, ground_truth, prediction, stuff, things):
    gt_classes, pred_classes = (
        compute_class_image(ground_truth[0]),
        compute_class_image(prediction[0]),
    )
    void = ~np.isin(gt_classes, [*stuff, *things])
    gt_instances, pred_instances = (
        list_instances(*ground_truth, stuff, True),
        list_instances(*prediction, stuff, False),
    )
    accumulate_apq(sums, gt_instances, pred_instances, void)
    accumulate_apc(sums, gt_instances, pred_instances, void)
    for c in stuff:
        x, y = gt_classes == c, pred_classes == c
        if x.any():
            s = compute_iou(x, y & ~void)
            sums[c].update(Sv=s, APQ_TP=1, Nv=1, Cv=s * x.sum(), Av=x.sum())
        accumulate_pq(sums[c], [x] if x.any() else [], [y] if y.any() else [], void, crowd=False)
    for c in things:
        gt_masks = [gt.visible for gt in gt_instances if gt.class_id == c]
        pred_masks = [pred.visible for pred in pred_instances if pred.class_id == c]
        accumulate_pq(sums[c], gt_masks, pred_masks, void, crowd=ground_truth[0] == c)


def divide_or_none(a, b):
    return a / b if b else None


def compute_class_values(sums, is_thing):
    outcomes = ("TP", "FP", "FN")
    nv, no = (sum(sums[f"{layer}_{o}"] for o in outcomes) for layer in ("APQ", "APQ_occluded"))
    layers = {
        "APQ": (sums["Sv"], nv, sums["So"], no),
        "APQ_ref": (sums["Sv"], sums["Nv"], sums["So"], sums["No"]),
        "APC": (sums["Cv"], sums["Av"], sums["Co"], sums["Ao"]),
    }
    d = sums["PQ_TP"] + sums["PQ_FP"] / 2 + sums["PQ_FN"] / 2
    values = {"PQ": divide_or_none(sums["S"], d), "RQ": divide_or_none(sums["PQ_TP"], d)}
    values["SQ"] = sums["S"] / max(sums["PQ_TP"], 1) if d else None
    for key, (a, b, c, d) in layers.items():
        values[key] = divide_or_none(a + c, b + d)
        if is_thing:
            values |= {
                f"{key}_visible": divide_or_none(a, b),
                f"{key}_occluded": divide_or_none(c, d),
            }
    counted = ("PQ", "APQ", "APQ_occluded") if is_thing else ("PQ",)
    return values | {f"{key}_{o}": sums[f"{key}_{o}"] for key in counted for o in outcomes}


def compute_scores(frames, stuff, things):
    """Return the values of each class id, and of "all", for (ground truth, prediction) pairs."""
    sums = defaultdict(Counter)
    for ground_truth, prediction in frames:
        accumulate_frame(sums, ground_truth, prediction, stuff, things)
    scores = {c: compute_class_values(sums[c], c in things) for c in [*stuff, *things]}

    def compute_mean(key, classes):
        values = [scores[c][key] for c in classes]
        included = [v or 0 for v in values if v is not None or key.startswith("APQ_ref")]
        return divide_or_none(sum(included), len(included))

    parts = {"": [*stuff, *things], "_stuff": stuff, "_things": things}
    keys = ("APQ", "APQ_ref", "APC", "PQ", "SQ", "RQ")
    means = {
        key + part: compute_mean(key, classes) for key in keys for part, classes in parts.items()
    }
    layers = [key + layer for key in keys[:3] for layer in ("_visible", "_occluded")]
    return scores | {"all": means | {key: compute_mean(key, things) for key in layers}}
