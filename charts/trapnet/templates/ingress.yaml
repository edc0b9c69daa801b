{{- with .Values.ingress }}
{{- if .enabled }}
{{- if not (and .host .grpcHost (ne .host .grpcHost)) }}
{{- fail "the ingress needs two different names: ingress.host for the dashboard and HTTP, and ingress.grpcHost" }}
{{- end }}
{{- $secret := required "set ingress.tlsSecretName; keys must not cross the internet in the clear" .tlsSecretName }}
{{- $http := dict "/" "dashboard" "/v1" "gateway" "/openapi.json" "gateway" "/v1/wings" "wing-image" }}
{{- $grpc := dict "/" "query" "/trapnet.v1.IngestService" "gateway" "/trapnet.v1.WingImageService" "wing-image" }}
{{- $sides := dict "http" (list .host .annotations $http) "grpc" (list .grpcHost .grpcAnnotations $grpc) }}
{{- range $protocol, $side := $sides }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "trapnet.metadata" (dict "root" $ "name" $protocol) | nindent 2 }}
  annotations: {{ toJson (index $side 1) }}
spec:
  {{- with $.Values.ingress.className }}
  ingressClassName: {{ . | quote }}
  {{- end }}
  tls:
    - {hosts: [{{ first $side | quote }}], secretName: {{ $secret | quote }}}
  rules:
    - host: {{ first $side | quote }}
      http:
        paths:
          {{- range $path, $name := last $side }}
          - path: {{ $path }}
            pathType: Prefix
            backend:
              service:
                name: {{ include "trapnet.name" (dict "root" $ "name" $name) }}
                port: {name: {{ $protocol }}}
          {{- end }}
{{- end }}
{{- end }}
{{- end }}
