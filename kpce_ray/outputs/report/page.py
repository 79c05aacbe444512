"""`report.html`. The page carries its findings as JSON, so that later commands can add to it without the tables."""

from importlib.resources import files

from kpce_ray.outputs.manifest import OutputManifest
from kpce_ray.outputs.report.findings import Findings
from kpce_ray.outputs.report.judgment import Judgment, counted, percent
from kpce_ray.outputs.report.tree import clipped
from kpce_ray.storage.files import Location
from kpce_ray.storage.manifests import adapter

REPORT = "report.html"
MARK = b'<meta name="generator" content="kpce-ray">'

_OPENING, _CLOSING = b'<script type="application/json" id="findings">', b"</script>\n</html>\n"


def report_page(folder: Location, manifest: OutputManifest, findings: Findings) -> bytes:
    from jinja2 import Template

    source = (files(__package__) / "page.html").read_text("utf-8")
    page = Template(source, autoescape=True, trim_blocks=True, lstrip_blocks=True).render(
        judgment=Judgment(nameable(folder), manifest, findings),
        manifest=manifest,
        found=findings,
        clipped=clipped,
        counted=counted,
        percent=percent,
    )
    return page.encode() + _OPENING + adapter(Findings).dump_json(findings).replace(b"<", rb"\u003c") + _CLOSING


def stored_findings(folder: Location, manifest: OutputManifest) -> Findings | None:
    """The findings in an output's report. A report that is missing, older, damaged or another output's has none."""
    try:
        stored = (folder / REPORT).read_bytes().partition(_OPENING)[2].removesuffix(_CLOSING)
        findings: Findings = adapter(Findings).validate_json(stored)
    except (FileNotFoundError, ValueError):
        return None
    return findings if findings.fingerprints == manifest.fingerprints else None


def nameable(place: object) -> str:
    """A path as text that can be stored, even if its bytes are not UTF-8."""
    return str(place).encode(errors="replace").decode()
