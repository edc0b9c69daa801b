{{- $this := dict "root" $ "name" "setup" }}
{{- if and .Values.kafka.tls.caSecretName (not .Values.kafka.tls.enabled) }}
{{- fail "kafka.tls.caSecretName is set but kafka.tls.enabled is false; drop one or the other" }}
{{- end }}
# Migrates the database and makes the topics, before any service of the new release starts.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 3
  template:
    metadata:
      labels:
        {{- include "trapnet.selector" $this | nindent 8 }}
    spec:
      restartPolicy: Never
      {{- include "trapnet.pod" $this | nindent 6 }}
          args: [setup]
          resources: {requests: {cpu: 100m, memory: 256Mi}, limits: {memory: 768Mi}}
