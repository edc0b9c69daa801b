{{- if .Values.autoscaling.enabled }}
{{- $kafka := .Values.kafka }}
{{- if gt (int .Values.autoscaling.maxReplicas) (int $kafka.partitions) }}
{{- fail "autoscaling.maxReplicas is above kafka.partitions, and the extra replicas would sit idle; lower it" }}
{{- end }}
{{- $authentication := dict "root" $ "name" "kafka" }}
{{- $authenticated := or $kafka.sasl.username $kafka.tls.caSecretName }}
{{- if $authenticated }}
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  {{- include "trapnet.metadata" $authentication | nindent 2 }}
spec:
  {{- with $kafka.tls.caSecretName }}
  secretTargetRef:
    - {parameter: ca, name: {{ . | quote }}, key: ca.crt}
  {{- end }}
  {{- if $kafka.sasl.username }}
  env:
    - {parameter: username, name: TRAPNET_KAFKA_USERNAME}
    - {parameter: password, name: TRAPNET_KAFKA_PASSWORD}
  {{- end }}
{{- end }}
{{- range $name, $topics := dict "features" (list "frames") "classifier" (list "features") "writer" (list "frames" "detections") }}
{{- $this := dict "root" $ "name" $name }}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
spec:
  scaleTargetRef: {name: {{ include "trapnet.name" $this }}}
  minReplicaCount: {{ max 1 (get $.Values.services $name).replicas }}
  maxReplicaCount: {{ $.Values.autoscaling.maxReplicas }}
  triggers:
    {{- range $topics }}
    - type: kafka
      metadata:
        bootstrapServers: {{ $kafka.servers | quote }}
        consumerGroup: {{ print $kafka.topicPrefix $name | quote }}
        topic: {{ print $kafka.topicPrefix . | quote }}
        lagThreshold: {{ $.Values.autoscaling.lagThreshold | quote }}
        offsetResetPolicy: earliest
        tls: {{ ternary "enable" "disable" $kafka.tls.enabled }}
        {{- if $kafka.sasl.username }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512") $kafka.sasl.mechanism }}
        {{- end }}
      {{- if $authenticated }}
      authenticationRef: {name: {{ include "trapnet.name" $authentication }}}
      {{- end }}
    {{- end }}
{{- end }}
{{- end }}
