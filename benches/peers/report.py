"""The table and the chart of a comparison."""

from math import log2
from statistics import geometric_mean

PEERS = ("PoCL", "Intel")
OURS = ("SFIR", "gfx1201")
COLOURS = ("#1f6fb2", "#e08a1e")
Timing = dict[str, float]  # min_s and compile_s
Results = dict[str, dict[str, Timing]]  # by kernel, then by contestant


def lead(row: dict[str, Timing], who: str, key: str = "min_s") -> float:
    """The faster peer's time over ours: above 1, wavejit is ahead."""
    return min(row[peer][key] for peer in PEERS) / row[who][key]


def table(results: Results) -> str:
    rows = [["Kernel", *(f"{who}, ms" for who in PEERS + OURS), *(f"{who} speed" for who in OURS)]]
    rows.append(["---"] + ["--:"] * (len(rows[0]) - 1))
    for name, row in results.items():
        times = [f"{row[who]['min_s'] * 1e3:.2f}" for who in PEERS + OURS]
        rows.append([name, *times, *(f"{lead(row, who):.2f}×" for who in OURS)])
    for title, key, digits in (("**Geometric mean**", "min_s", 2), ("**Compile time**", "compile_s", 0)):
        means = [geometric_mean(row[who][key] for row in results.values()) * 1e3 for who in PEERS + OURS]
        leads = [geometric_mean(lead(row, who, key) for row in results.values()) for who in OURS]
        rows.append(
            [title, *(f"{mean:.2f}" for mean in means), *(f"**{each:.{digits}f}×**" for each in leads)]
        )
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def chart(results: Results) -> str:
    def x_of(ratio: float) -> float:
        return round(390 + 90 * log2(ratio), 1)

    bottom = 50 + 28 * len(results)
    parts = [f'<rect width="700" height="{bottom + 30}" fill="white"/>']
    parts.append('<text x="10" y="22" font-weight="bold">Speed against the faster of PoCL and Intel</text>')
    for position, (who, colour) in enumerate(zip(OURS, COLOURS, strict=True)):
        parts.append(f'<text x="{520 + 60 * position}" y="22" fill="{colour}">■ {who}</text>')
    for ratio in (0.125, 0.25, 0.5, 1, 2, 4, 8):
        parts.append(f'<path d="M{x_of(ratio)} 40V{bottom}" stroke="{"#333" if ratio == 1 else "#ddd"}"/>')
        parts.append(f'<text x="{x_of(ratio)}" y="{bottom + 18}" text-anchor="middle">{ratio}×</text>')
    for line, (name, row) in enumerate(results.items()):
        parts.append(f'<text x="10" y="{61 + 28 * line}">{name}</text>')
        for position, (who, colour) in enumerate(zip(OURS, COLOURS, strict=True)):
            bar = f"M{x_of(1)} {52 + 28 * line + 10 * position}H{x_of(lead(row, who))}"
            parts.append(f'<path d="{bar}" stroke="{colour}" stroke-width="9"/>')
    size = f'viewBox="0 0 700 {bottom + 30}" font-family="sans-serif" font-size="13"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
