global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: trapnet
    static_configs:
      - targets:
          - gateway:7409
          - features:7409
          - classifier:7409
          - writer:7409
          - query:7409
          - wing-image:7409
          - alerts:7409
          - dashboard:7409
    relabel_configs:
      - {source_labels: [__address__], regex: "(.*):.*", target_label: service}
