"""Runs exported files as a service would: in a process that has only onnxruntime and numpy."""

import json
import subprocess
import sys

import numpy as np

SERVICE = """
import csv, json, sys
sys.modules.update(dict.fromkeys(["mlgym", "datastack", "torch", "pandas", "onnx", "sklearn"]))
import numpy as np, onnxruntime

def number(text):
    return float(text) if text.strip() not in ("", "NA") else np.nan

def outputs(model, path):
    session = onnxruntime.InferenceSession(model)
    if path.endswith(".npy"):
        feed = {"x": np.load(path)}
    else:
        rows = list(csv.DictReader(open(path, newline="")))
        feed = {
            given.name: np.array([row[given.name] for row in rows], object) if given.type == "tensor(string)"
            else np.array([number(row[given.name]) for row in rows], np.float32)
            for given in session.get_inputs()
        }
    return {output.name: values.tolist() for output, values in zip(session.get_outputs(), session.run(None, feed))}

print(json.dumps([outputs(*pair) for pair in zip(sys.argv[1::2], sys.argv[2::2])]))
"""


def served(*pairs):
    """The outputs for each pair of an ONNX file and a CSV or .npy file."""
    paths = [str(path) for pair in pairs for path in pair]
    done = subprocess.run([sys.executable, "-c", SERVICE, *paths], capture_output=True, text=True)
    assert not done.returncode, done.stderr
    return json.loads(done.stdout)


def assert_as_predicted(outputs, predicted):
    if "value" in outputs:
        np.testing.assert_allclose(outputs["value"], predicted.filter(like="prediction").squeeze(), rtol=1e-5)
        return
    assert outputs["label"] == predicted.filter(like="prediction").to_numpy().squeeze().tolist()
    np.testing.assert_allclose(outputs["probabilities"], predicted.filter(like="p("), rtol=0, atol=1e-5)
    if "score" in outputs:
        np.testing.assert_allclose(outputs["score"], predicted.score, rtol=1e-5, atol=1e-5)
    assert outputs.get("reject") == (predicted.reject.tolist() if "reject" in predicted else None)
