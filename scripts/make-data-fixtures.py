"""Writes test/data/fixtures with the tools that users have. Needs NumPy, pandas, pyarrow and Pillow."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

OUT = Path(__file__).resolve().parent.parent / "test" / "data" / "fixtures"
OUT.mkdir(parents=True, exist_ok=True)

# One table in every format.
plants = pd.DataFrame(
    {
        "site": ["Zürich", "Köln", "Zürich", "NA’s, east", "Köln", "Zürich"],
        "height": [1.5, 2.25, -0.5, 1234.5, 0.125, 3.0],
        "leaves": [3, 0, 12, 7, 300, 1],
        "soil": ["sand", "clay", "loam", "clay", "sand", "sand"],
        "potted": [True, False, False, True, True, False],
        "species": ["iris", "fern", "moss", "fern", "iris", "moss"],
    }
)
plants.to_csv(OUT / "plants.csv", index=False)
plants.to_csv(OUT / "plants-index.csv")
plants.to_csv(OUT / "plants.csv.gz", index=False, compression={"method": "gzip", "mtime": 0})
plants.to_csv(OUT / "plants-bom-crlf.csv", index=False, encoding="utf-8-sig", lineterminator="\r\n")
plants.to_csv(OUT / "plants-german.csv", index=False, sep=";", decimal=",", encoding="cp1252")
plants.to_csv(OUT / "plants-quoted.csv", index=False, quoting=1, decimal=",")
plants.to_csv(OUT / "plants-utf16.tsv", index=False, sep="\t", encoding="utf-16")
plants.to_json(OUT / "plants.jsonl", orient="records", lines=True)
for codec in ["snappy", "zstd", "gzip", "brotli"]:
    plants.to_parquet(OUT / f"plants-{codec}.parquet", compression=codec, row_group_size=4)
indexed = plants.astype({"soil": "category", "height": "float32"}).set_axis(pd.Index([9, 4, 7, 1, 0, 2], name="tag"))
indexed.to_parquet(OUT / "plants-index.parquet")
gaps = plants.assign(height=[1.5, None, -0.5, 5.0, None, 2.0], soil=["sand", "clay", None, "clay", "sand", "sand"])
gaps.to_csv(OUT / "gaps.csv", index=False)
gaps.to_json(OUT / "gaps.jsonl", orient="records", lines=True)
gaps.to_parquet(OUT / "gaps.parquet")


def image_table(pixels, kind):
    def encode(image):
        file = io.BytesIO()
        Image.fromarray(image).save(file, kind, quality=100, subsampling=0)
        return {"bytes": file.getvalue(), "path": None}

    column = pa.array(map(encode, pixels), pa.struct([("bytes", pa.binary()), ("path", pa.string())]))
    return pa.table({"image": column, "label": np.arange(len(pixels)) % 2})


# The pixel at (row, channel, y, x) is 40·row + 20·channel + 4·y + x.
row, y, x, channel = np.indices((4, 5, 6, 3))
colour = (40 * row + 20 * channel + 4 * y + x).astype("uint8")
hub = OUT / "hub" / "data"
hub.mkdir(parents=True, exist_ok=True)
pq.write_table(image_table(colour[:2], "PNG"), hub / "train-00000-of-00002.parquet")
pq.write_table(image_table(colour[2:], "PNG"), hub / "train-00001-of-00002.parquet")
pq.write_table(image_table(colour[:1], "PNG"), hub / "test-00000-of-00001.parquet")
pq.write_table(image_table(colour, "JPEG"), OUT / "colour-jpeg.parquet")
pq.write_table(image_table(colour[..., 0], "JPEG"), OUT / "grey-jpeg.parquet")
pq.write_table(image_table(colour[..., 0], "PNG"), OUT / "grey-png.parquet")
pq.write_table(image_table([colour[0], colour[1, :4]], "PNG"), OUT / "two-sizes.parquet")
pq.write_table(pa.table({"tokens": [[1, 2, 300], [4, 5, 6]], "label": [0, 1]}), OUT / "lists.parquet")
np.savez(OUT / "keras.npz", x_train=colour, y_train=[[0], [1], [0], [1]], x_test=colour[:1], y_test=[[1]])

# The numbers 0 to 23 in every usual dtype and order.
numbers = np.arange(24).reshape(2, 2, 2, 3)
kinds = {name: numbers.astype(name) for name in "u1 i1 u2 i2 u4 i4 u8 i8 f2 f4 f8 >i2 >i8 >f4 >f8".split()}
np.savez_compressed(
    OUT / "arrays.npz",
    **kinds,
    fortran=np.asfortranarray(numbers.astype("f4")),
    bool=numbers % 2 == 1,
    negative=np.array([[-1, -(2**40)], [5, 2**31]]),
    halves=np.array([[-0.333, 6e-8], [65504, 1]], "f2"),
    nan=np.array([[1, 2], [np.nan, 4]]),
    complex=np.ones((2, 2), "c8"),
    structured=np.zeros(2, [("a", "f4")]),
    pickled=np.array([[1], [1, 2]], object),
    y=np.array([1, 0]),
    words=np.array(["zèbre", "ant"]),
    ascii=np.array([b"zebra", b"ant"]),
    onehot=np.eye(2),
    three=np.arange(3),
)
np.save(OUT / "x.npy", numbers.reshape(4, 6) / 4)
np.save(OUT / "y.npy", np.array([-1, 1, 1, -1]))
np.save(OUT / "client.npy", np.array(["b", "a", "b", "c"]))
np.savetxt(OUT / "savetxt.csv", [[0.5, 2, 1], [1.5, -3, 0]], delimiter=",", header="a,b,label")
(OUT / "python.jsonl").write_text(
    "".join(json.dumps({"x": x, "label": "NaN?"}) + "\n" for x in [[1, float("nan")], [3, 4]])
)
