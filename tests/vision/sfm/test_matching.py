"""Matching by a matrix product, against OpenCV's brute-force matcher."""

import cv2
import numpy as np
import pytest

from vision.sfm.matching import Features, candidate_matches, detect_features


def reference_matches(first, second):
    nearest = cv2.BFMatcher().knnMatch(np.float32(first.descriptors), np.float32(second.descriptors), k=2)
    good = {best.trainIdx: best.queryIdx for best, other in nearest if best.distance < 0.75 * other.distance}
    return np.stack([first.points_px[list(good.values())], second.points_px[list(good)]])


def test_the_matches_of_two_images_are_opencvs_in_the_same_order(detailed_truth):
    first, second = map(detect_features, detailed_truth.images[:2])
    matches = candidate_matches(first, second)
    assert matches.shape[1] > 50
    np.testing.assert_array_equal(matches, reference_matches(first, second))


@pytest.mark.parametrize("darkest", [0, 250])
def test_the_largest_descriptors_and_ties_give_opencvs_matches(darkest):
    random = np.random.default_rng(0)
    descriptors = random.integers(darkest, 256, (60, 128), np.uint8)
    first = Features(random.random((80, 2)), descriptors[np.arange(80) % 60] ^ np.eye(80, 128, dtype=np.uint8), 1)
    second = Features(random.random((50, 2)), descriptors[np.arange(50) % 40], 1)  # Ten of them occur twice.
    matches = candidate_matches(first, second)
    assert matches.shape[1] == 30
    np.testing.assert_array_equal(matches, reference_matches(first, second))


def test_bytes_hold_opencvs_descriptors_exactly(detailed_truth):
    image = detailed_truth.images[0]
    detector = cv2.SIFT.create(1500, contrastThreshold=0.02, enable_precise_upscale=True)
    _, expected = detector.detectAndCompute(cv2.cvtColor(image, cv2.COLOR_RGB2GRAY), None)
    np.testing.assert_array_equal(detect_features(image).descriptors, expected)


def test_a_blank_image_matches_nothing(detailed_truth):
    image = detailed_truth.images[0]
    assert candidate_matches(detect_features(image), detect_features(0 * image)).shape == (2, 0, 2)
