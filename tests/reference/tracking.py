"""Tracking metrics computed directly from their definitions."""

import math

import numpy as np
from scipy.ndimage import binary_dilation
from scipy.optimize import linear_sum_assignment


def compute_iou(box_a, box_b):
    lower = np.maximum(box_a[:2], box_b[:2])
    upper = np.minimum(box_a[:2] + box_a[2:], box_b[:2] + box_b[2:])
    intersection = np.maximum(upper - lower, 0).prod()
    return intersection / (box_a[2:].prod() + box_b[2:].prod() - intersection)


def compute_track_iou(track_a, track_b):
    """Return the mean IoU over the frames in which either track (frame → box) exists."""
    common_frames = track_a.keys() & track_b.keys()
    iou_sum = sum(compute_iou(track_a[frame], track_b[frame]) for frame in common_frames)
    return iou_sum / len(track_a.keys() | track_b.keys())


def compute_set_distance(set_a, set_b, compute_similarity):
    """Return the OSPA distance with cut-off 1, order 1 and base distance 1 - similarity."""
    costs = np.array([[1 - compute_similarity(a, b) for b in set_b] for a in set_a])
    costs = costs.reshape(len(set_a), len(set_b))
    unmatched_count = abs(len(set_a) - len(set_b))
    return (costs[linear_sum_assignment(costs)].sum() + unmatched_count) / max(*costs.shape, 1)


def compute_ospa(pred_rows, gt_rows, frame_count):
    distances = []
    for frame in range(1, frame_count + 1):
        gt_boxes, pred_boxes = (rows[rows[:, 0] == frame, 2:6] for rows in (gt_rows, pred_rows))
        distances.append(compute_set_distance(gt_boxes, pred_boxes, compute_iou))
    return np.mean(distances)


def compute_ospa2(pred_rows, gt_rows):
    def split_tracks(rows):
        return [
            {row[0]: row[2:6] for row in rows[rows[:, 1] == track_id]}
            for track_id in set(rows[:, 1])
        ]

    return compute_set_distance(split_tracks(gt_rows), split_tracks(pred_rows), compute_track_iou)


def find_boundary(mask):
    padded = np.pad(mask, (0, 1), "edge")
    return (mask != [padded[1:, :-1], padded[:-1, 1:], padded[1:, 1:]]).any(axis=0)


def compute_boundary_f(gt_mask, pred_mask):
    """Return DAVIS's F for two masks with non-empty boundaries."""
    radius = math.ceil(0.008 * math.hypot(*gt_mask.shape))
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    disk = x * x + y * y <= radius**2
    gt_boundary, pred_boundary = find_boundary(gt_mask), find_boundary(pred_mask)
    precision = binary_dilation(gt_boundary, disk)[pred_boundary].mean()
    recall = binary_dilation(pred_boundary, disk)[gt_boundary].mean()
    return 2 * precision * recall / (precision + recall) if precision + recall else 0
