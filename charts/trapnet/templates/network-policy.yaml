{{- with .Values.networkPolicy }}
{{- if .enabled }}
{{- $all := include "trapnet.selector" (dict "root" $) | fromYaml | toJson }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "trapnet.metadata" (dict "root" $ "name" "services") | nindent 2 }}
spec:
  podSelector: {matchLabels: {{ $all }}}
  policyTypes: [Ingress{{ if .egress }}, Egress{{ end }}]
  ingress:
    - from: {{ toJson .clients }}
      ports: [{port: 7400}, {port: 7401}]
    - from: [{podSelector: {matchLabels: {{ $all }}}}]
      ports: [{port: 7400}]
    - from: {{ toJson .monitors }}
      ports: [{port: 7409}]
  {{- with .egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    - to: [{podSelector: {matchLabels: {{ $all }}}}]
      ports: [{port: 7400}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
{{- end }}
