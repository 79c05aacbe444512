# The endpoint on a cluster: `serve deploy configs/serve.yaml`. See docs/serving.md.
proxy_location: HeadOnly
http_options:
  host: 127.0.0.1 # On any other address, every request is refused until token_sha256 is set.
  port: 8000
logging_config:
  enable_access_log: false
applications:
  - name: kpce
    route_prefix: /
    import_path: kpce_ray.cluster.serving:application
    args:
      model: s3://your-bucket/model
      token_sha256: null # printf %s "$KPCE_TOKEN" | sha256sum
      settings:
        complete:
          device: cpu
        serve:
          classifier:
            max_replicas: 2
          extractor:
            max_replicas: 4
