"""What a user would write to train on a MANIFEST and get held-out scores.

It has the two learners of our recipe and as many folds, with no augmentation, calibration or export.
"""

import csv
import sys
from pathlib import Path

import numpy as np
import soundfile
from sklearn.ensemble import ExtraTreesClassifier, VotingClassifier
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.benchmarks.baselines.paper import plain_features, strongest_frame


def main(manifest):
    with manifest.open() as file:
        rows = list(csv.DictReader(file))
    recordings = (soundfile.read(manifest.parent / row["path"], dtype="int16") for row in rows)
    inputs = np.array([plain_features(strongest_frame(*recording))["psd_db"] for recording in recordings])
    labels, groups = [row["taxon"] + row.get("sex", "") for row in rows], [row["group"] for row in rows]
    network = make_pipeline(StandardScaler(), MLPClassifier((256, 128) if len(rows) > 5_000 else (64,)))
    forest = ExtraTreesClassifier(100, min_samples_leaf=3, n_jobs=-1)
    model = VotingClassifier([("forest", forest), ("network", network)], voting="soft")
    print(cross_val_score(model, inputs, labels, groups=groups, cv=GroupKFold(3)))
    model.fit(inputs, labels)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
