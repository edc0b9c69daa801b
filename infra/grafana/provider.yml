apiVersion: 1
providers:
  - {name: trapnet, type: file, options: {path: /etc/grafana/dashboards}}
