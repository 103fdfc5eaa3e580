"""Reference implementations of the action metrics, frame by frame and without NumPy.

A segment is (class, start, end), with an action point after that in an instance. Each function
scores some sequences for one class, or for all classes if `class_id` is None.
"""

import math
from dataclasses import dataclass
from itertools import groupby


@dataclass
class SequenceData:
    instances: list
    detections: list
    labels: list
    scores: list

    def __post_init__(self):
        self.instances = sorted(self.instances, key=lambda segment: segment[1])
        self.detections = sorted(self.detections, key=lambda segment: segment[1])
        self.gt_labels = [0] * len(self.labels)
        for instance in self.instances:
            for frame in list_frames(instance):
                self.gt_labels[frame] = instance[0]

    def get_classes(self, frame):
        return {instance[0] for instance in self.instances if frame in list_frames(instance)}


def list_frames(segment):
    return set(range(segment[1], segment[2] + 1))


def divide_or_none(numerator, denominator):
    return numerator / denominator if denominator else None


def compute_mean(values):
    defined_values = [value for value in values if value is not None]
    return divide_or_none(sum(defined_values), len(defined_values))


def compute_iou(first, second):
    first_frames, second_frames = list_frames(first), list_frames(second)
    return divide_or_none(len(first_frames & second_frames), len(first_frames | second_frames)) or 0


def find_runs(labels):
    segments, start = [], 0
    for label, run in groupby(labels):
        length = len(list(run))
        if label:
            segments.append((label, start, start + length - 1))
        start += length
    return segments


def filter_class(segments, class_id):
    return [segment for segment in segments if class_id in (None, segment[0])]


def build_f1_values(prefix, tp, pred_count, gt_count, suffix=""):
    fp, fn = pred_count - tp, gt_count - tp
    values = {
        "TP": tp,
        "FP": fp,
        "FN": fn,
        "P": divide_or_none(tp, tp + fp),
        "R": divide_or_none(tp, tp + fn),
    }
    values["F1"] = divide_or_none(2 * tp, 2 * tp + fp + fn)
    return {f"{prefix}_{key}{suffix}": value for key, value in values.items()}


def count_segments(sequences, class_id):
    pred = sum(len(filter_class(sequence.detections, class_id)) for sequence in sequences)
    return pred, sum(len(filter_class(sequence.instances, class_id)) for sequence in sequences)


def compute_online_overlap(detection, instance):
    intersection = len(list_frames(detection) & list_frames(instance))
    return intersection and intersection / (max(detection[2], instance[2]) - detection[1] + 1)


def iter_matches(sequences, compute_overlap, alpha, fp_consumes_instance, class_id):
    for sequence in sequences:
        matched = set()
        for detection in sequence.detections:
            overlaps = [compute_overlap(detection, instance) for instance in sequence.instances]
            if max(overlaps, default=0) == 0:
                continue
            best_index = overlaps.index(max(overlaps))
            instance = sequence.instances[best_index]
            is_match = (
                best_index not in matched
                and instance[0] == detection[0]
                and overlaps[best_index] > alpha
            )
            if is_match or fp_consumes_instance:
                matched.add(best_index)
            if is_match and class_id in (None, detection[0]):
                yield detection, instance


def score_bounded(sequences, class_id, overlaps, can_correct):
    values, (pred, gt) = {}, count_segments(sequences, class_id)
    for alpha in overlaps:
        suffix = f"@{alpha:g}"
        matches = list(
            iter_matches(sequences, compute_online_overlap, alpha, not can_correct, class_id)
        )
        values |= build_f1_values("BOD", len(matches), pred, gt, suffix)
        values["NTtoD" + suffix] = compute_mean(
            max(0, d[1] - i[1]) / len(list_frames(i)) for d, i in matches
        )
        matches = list(iter_matches(sequences, compute_iou, alpha, False, class_id))
        values |= build_f1_values("BOffD", len(matches), pred, gt, suffix)
        for key, column in (("SL", 1), ("EL", 2)):
            proximity = sum(
                math.exp(-abs(d[column] - i[column]) / max(1, i[2] - i[1])) for d, i in matches
            )
            values[key + suffix] = divide_or_none(proximity, pred + gt - len(matches))
    return values


def score_windows(sequences, class_id, prefix, get_window):
    tp = 0
    for sequence in sequences:
        unmatched = filter_class(sequence.instances, class_id)
        for label, start, _ in sequence.detections:
            for instance in unmatched:
                first, last = get_window(instance)
                if instance[0] == label and first <= start <= last:
                    unmatched.remove(instance)
                    tp += 1
                    break
    return build_f1_values(prefix, tp, *count_segments(sequences, class_id))


def score_points(sequences, point_frames):
    curve = []
    for offset in range(-point_frames, 1):
        correct_count = incorrect_count = 0
        for sequence in sequences:
            for label, start, _, point in sequence.instances:
                if start <= point + offset:
                    emitted_classes = [
                        d[0] for d in sequence.detections if start <= d[1] <= point + offset
                    ]
                    correct_count += emitted_classes[:1] == [label]
                    incorrect_count += emitted_classes[:1] != [label]
        curve.append(divide_or_none(2 * correct_count, 2 * correct_count + incorrect_count))
    return {"Point_F1": curve}


def score_jaccard(sequences):
    def score_sequence(sequence, segments, trimmed_frames):
        def list_covered_frames(rows, label):
            return {
                f for s in filter_class(rows, label) for f in range(s[1], s[2] + 1 - trimmed_frames)
            }

        sets = [
            (
                list_covered_frames(sequence.instances, label),
                list_covered_frames(sequence.detections, label),
            )
            for label in {segment[0] for segment in segments}
        ]
        return compute_mean(divide_or_none(len(a & b), len(a | b)) or 0 for a, b in sets)

    return {
        "Jaccard": compute_mean(
            score_sequence(s, s.instances + s.detections, 0) for s in sequences
        ),
        "Jaccard2014": compute_mean(score_sequence(s, s.instances, 1) for s in sequences),
    }


def score_frames(sequences, class_id):
    pairs = [pair for s in sequences for pair in zip(s.gt_labels, s.labels, strict=True)]
    classes = {label for pair in pairs for label in pair if label and class_id in (None, label)}
    tp = sum(gt == pred and gt in classes for gt, pred in pairs)
    pred, gt = (sum(pair[role] in classes for pair in pairs) for role in (1, 0))
    values = build_f1_values("Frame", tp, pred, gt)
    if class_id is None:
        values["Acc"] = compute_mean(gt == pred for gt, pred in pairs)
        values["Frame_macroF1"] = compute_mean(
            score_frames(sequences, c)["Frame_F1"] for c in classes
        )
    return values


def score_early(sequences):
    curves = {"Early_Acc": [], "Early_meanAcc": []}
    for tenths in range(1, 11):
        observations = [
            [s.labels[i[1] + n] == i[0] for n in range((tenths * len(list_frames(i)) + 9) // 10)]
            for s in sequences
            for i in s.instances
        ]
        curves["Early_Acc"].append(compute_mean(is_correct[-1] for is_correct in observations))
        curves["Early_meanAcc"].append(compute_mean(map(compute_mean, observations)))
    return curves


def compute_edit_score(first, second):
    row = list(range(len(second) + 1))
    for row_number, symbol in enumerate(first, 1):
        previous_row, row = row, [row_number]
        for index, second_symbol in enumerate(second):
            row.append(
                min(
                    previous_row[index + 1] + 1,
                    row[index] + 1,
                    previous_row[index] + (symbol != second_symbol),
                )
            )
    return 1 - row[-1] / max(len(first), len(second), 1)


def score_segmental(sequences, class_id, overlaps, legacy):
    def find_scored_runs(labels):
        return [(c, s, e - (legacy and e == len(labels) - 1)) for c, s, e in find_runs(labels)]

    run_pairs = [
        (find_scored_runs(sequence.gt_labels), find_scored_runs(sequence.labels))
        for sequence in sequences
    ]
    values = {}
    for overlap in overlaps:
        matched = set()
        for number, (gt, pred) in enumerate(run_pairs):
            for run in filter_class(pred, class_id):
                best_run = max(
                    filter_class(gt, run[0]), key=lambda t: compute_iou(run, t), default=None
                )
                if best_run and compute_iou(run, best_run) >= overlap:
                    matched.add((number, best_run))
        pred, gt = (sum(len(filter_class(s[role], class_id)) for s in run_pairs) for role in (1, 0))
        values |= build_f1_values("Seg", len(matched), pred, gt, f"@{overlap:g}")
    if class_id is None:
        values["Edit"] = compute_mean(
            compute_edit_score(*([r[0] for r in runs] for runs in s)) for s in run_pairs
        )
    return values


def compute_frame_aps(positives, negatives):
    precisions, calibrated = [], []
    for confidence in positives:
        tp, fp = (sum(value >= confidence for value in scores) for scores in (positives, negatives))
        precisions.append(tp / (tp + fp))
        calibrated.append(tp / (tp + fp * len(positives) / len(negatives)) if negatives else 1)
    return compute_mean(precisions), compute_mean(calibrated)


def compute_class_frame_aps(sequences, label, ignored):
    positive_runs, negatives = [], []
    for sequence in sequences:
        kept_frames = [
            f for f in range(len(sequence.scores)) if ignored not in sequence.get_classes(f)
        ]
        for positive, run in groupby(kept_frames, lambda f, s=sequence: label in s.get_classes(f)):
            scores = [sequence.scores[frame][label] for frame in run]
            if positive:
                positive_runs.append(scores)
            else:
                negatives += scores
    results = [
        compute_frame_aps([confidence for s in positive_runs for confidence in s], negatives)
    ]
    for stage in range(10):
        positives = []
        for run in positive_runs:
            start, stop = (math.floor((len(run) - 1) * (k / 10)) for k in (stage, stage + 1))
            positives += run[start : max(start + 1, stop)]
        results.append(compute_frame_aps(positives, negatives))
    return results


def score_frame_ap(sequences, classes, ignored=None):
    results = [compute_class_frame_aps(sequences, label, ignored) for label in classes]
    values = {}
    for key_index, key in enumerate(("mAP", "mcAP")):
        means = [
            compute_mean(result[point][key_index] for result in results) for point in range(11)
        ]
        values |= {f"Frame_{key}": means[0], f"Stage_{key}": means[1:]}
    return values


def average_thresholds(key, classes, thresholds, compute_ap):
    values = {f"{key}@{t:g}": compute_mean(compute_ap(c, t) for c in classes) for t in thresholds}
    return values | {key: compute_mean(values.values())}


def compute_precisions(matches):
    return [sum(matches[:rank]) / rank for rank in range(1, len(matches) + 1)]


def score_start_ap(gt, pred, classes, offsets, unit=1):
    """`gt` has (class, start, end, video), and `pred` also a confidence, both in file order."""

    def compute_ap(label, offset):
        starts, matched, matches = filter_class(gt, label), set(), []
        for _, start, _, video, _ in sorted(filter_class(pred, label), key=lambda d: -d[4]):
            distances = [
                (abs(start - t[1]), index) for index, t in enumerate(starts) if t[3] == video
            ]
            distance, best_index = min(distances, default=(math.inf, None))
            matches.append(distance <= offset * unit and best_index not in matched)
            matched |= {best_index} if matches[-1] else set()
        if not starts:
            return None
        points = [
            (sum(matches[: index + 1]) / len(starts), p)
            for index, p in enumerate(compute_precisions(matches))
        ]
        return compute_mean(
            max((p for r, p in points if r >= j * 0.1), default=0) for j in range(11)
        )

    return average_thresholds("Start_mAP", classes, offsets, compute_ap)


def score_start_ap_from_matrices(sequences, classes, offsets, fps):
    gt = [(*i[:3], video) for video, sequence in enumerate(sequences) for i in sequence.instances]
    pred = [
        (label, start, end, video, sequence.scores[start][label])
        for video, sequence in enumerate(sequences)
        for label, start, end in find_runs([row.index(max(row)) for row in sequence.scores])
    ]
    return score_start_ap(gt, pred, classes, offsets, fps)


def compute_temporal_iou(detection, instance):
    (p, q), (s, e) = detection[1:3], instance[1:3]
    intersection = min(q, e) - max(p, s)
    return intersection / (((e - s) + (q - p)) - intersection) if intersection > 0 else 0


def score_tiou_ap(gt, pred, classes, thresholds):
    def compute_ap(label, threshold):
        instances, matches = dict(enumerate(filter_class(gt, label))), []
        total = len(instances)
        for detection in sorted(filter_class(pred, label), key=lambda d: d[4])[::-1]:
            unmatched = [
                (compute_temporal_iou(detection, i), index)
                for index, i in instances.items()
                if i[3] == detection[3]
            ]
            overlap, best = max(unmatched, default=(-1, None))
            matches.append(overlap >= threshold)
            if matches[-1]:
                del instances[best]
        curve = compute_precisions(matches)
        return divide_or_none(
            sum(max(curve[rank:]) for rank, is_match in enumerate(matches) if is_match), total
        )

    return average_thresholds("mAP", classes, thresholds, compute_ap)
