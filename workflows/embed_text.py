"""From words or sentences to a feature table, with a small public language model.

    pip install sentence-transformers
    python embed_text.py stimuli.tsv features.tsv

The first column of stimuli.tsv is the ID that the events files use, under the name that they give it. The last is
the text. With one column, each word is its own ID. The model is downloaded from huggingface.co on first use.
"""

import sys

import pandas as pd
from sentence_transformers import SentenceTransformer

MODEL = "sentence-transformers/all-MiniLM-L6-v2"

if __name__ == "__main__":
    source, destination = sys.argv[1:]
    # As text, so that the ID 007 and the word "null" stay what they are.
    stimuli = pd.read_csv(source, sep="\t", dtype=str, keep_default_na=False).drop_duplicates()
    embeddings = SentenceTransformer(MODEL).encode(stimuli.iloc[:, -1].tolist())
    pd.DataFrame(embeddings, stimuli.iloc[:, 0]).add_prefix("dim").to_csv(destination, sep="\t")
