"""Reads lines of `SOURCE ID ID ...` from stdin, and prints what it found as JSON.

It uses the standard library alone and knows nothing of layouts: an ID is a number, and one bit says
whether it was seen. The IDs of one source must increase, unless the source is `-`.
"""

import json
import sys
from collections import defaultdict

PAGE_BITS = 16
MAX_PAGES = 65_536  # 512 MiB
MAX_EXAMPLES = 5


def check(lines):
    pages = defaultdict(lambda: bytearray(2**PAGE_BITS // 8))
    latest, examples = {}, []
    ids = duplicates = out_of_order = 0
    for line in lines:
        source, *words = line.split()
        last, is_ordered = latest.get(source, -1), source != "-"
        for id in map(int, words):
            page, byte, bit = pages[id >> PAGE_BITS], id % 2**PAGE_BITS >> 3, 1 << (id & 7)
            if page[byte] & bit:
                duplicates += 1
                if len(examples) < MAX_EXAMPLES:
                    examples.append(f"{id} again, from {source}")
            page[byte] |= bit
            if id <= last and is_ordered:
                out_of_order += 1
            last = id
        if len(pages) > MAX_PAGES:
            raise MemoryError("the IDs lie too far apart for a bitmap")
        latest[source] = last
        ids += len(words)
    return {"ids": ids, "duplicates": duplicates, "out_of_order": out_of_order, "examples": examples}


if __name__ == "__main__":
    print(json.dumps(check(sys.stdin)))
