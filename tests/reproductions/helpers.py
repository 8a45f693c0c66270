"""Accessors for the records of `fecli reproduce`."""


def get_claim_results(rows):
    return {row["item"]: row["verdict"] == "holds" for row in rows if row["kind"] == "claim"}


def get_measurements(rows, section):
    return {row["item"]: float(row["ours"]) for row in rows if row["section"].startswith(section)}
