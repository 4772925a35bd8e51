"""`python -m deploy.grafana.generate` rewrites the JSON under provisioning/."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import alerts, dashboards

PROVISIONING = Path(__file__).with_name("provisioning")


def generated() -> dict[Path, str]:
    documents = {
        "alerting/station-edge.json": alerts.provisioning(),
        **{
            f"dashboards/station-edge/{board.__name__}.json": board().build()
            for board in (dashboards.zone, dashboards.power, dashboards.accuracy, dashboards.fleet)
        },
    }
    encoder = JSONEncoder(indent=1, sort_keys=True, ensure_ascii=False)
    return {PROVISIONING / name: encoder.encode(document) + "\n" for name, document in documents.items()}


if __name__ == "__main__":
    for path, text in generated().items():
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
        print(path)
