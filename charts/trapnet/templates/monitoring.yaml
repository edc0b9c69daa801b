{{- $this := dict "root" $ "name" "monitoring" }}
{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels:
      {{- include "trapnet.selector" (dict "root" $) | nindent 6 }}
  endpoints:
    - port: ops
      # The rules and the Grafana dashboard go by these two labels.
      relabelings:
        - {targetLabel: job, replacement: trapnet}
        - {targetLabel: service, sourceLabels: [__meta_kubernetes_service_label_app_kubernetes_io_component]}
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
    {{- with .Values.monitoring.labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  {{- .Files.Get "files/rules.yml" | nindent 2 }}
{{- end }}
