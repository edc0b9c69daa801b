{{/* Templates that take `root` and `name` (a service, or "setup"). */}}

{{- define "trapnet.name" -}}
{{ .root.Release.Name | trunc 50 | trimSuffix "-" }}-{{ .name }}
{{- end }}

{{- define "trapnet.selector" -}}
app.kubernetes.io/name: trapnet
app.kubernetes.io/instance: {{ .root.Release.Name | quote }}
{{- with .name }}
app.kubernetes.io/component: {{ . }}
{{- end }}
{{- end }}

{{- define "trapnet.metadata" -}}
name: {{ include "trapnet.name" . }}
labels:
  {{- include "trapnet.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .root.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .root.Release.Service }}
{{- end }}

{{/* The ports that people and traps call, by name. */}}
{{- define "trapnet.ports" -}}
{{- if has .name (list "gateway" "query" "wing-image") }}
grpc: 7400
{{- end }}
{{- if has .name (list "gateway" "wing-image" "dashboard") }}
http: 7401
{{- end }}
{{- end }}

{{- define "trapnet.usesKafka" -}}
{{- if not (has .name (list "alerts" "dashboard")) }}true{{ end }}
{{- end }}

{{- define "trapnet.env" -}}
{{- $values := .root.Values -}}
{{- $kafka := $values.kafka -}}
{{- $secret := required "set secrets.name to a Secret with admin-key and dashboard-secret" $values.secrets.name -}}
{{- $plain := dict "TRAPNET_HOST" "0.0.0.0" -}}
{{- $secrets := dict -}}
{{- if eq .name "dashboard" }}
  {{- $scheme := ternary "grpcs" "grpc" (ne $values.tls.secretName "") }}
  {{- range $variable, $name := dict "TRAPNET_SERVER" "query" "TRAPNET_WING_IMAGE" "wing-image" }}
    {{- $_ := set $plain $variable (printf "%s://%s:7400" $scheme (include "trapnet.name" (dict "root" $.root "name" $name))) }}
  {{- end }}
  {{- $_ := set $secrets "TRAPNET_DASHBOARD_SECRET" (list $secret "dashboard-secret") }}
{{- else if ne .name "features" }}
  {{- $name := required "set database.secretName to a Secret with the connection string" $values.database.secretName }}
  {{- $_ := set $secrets "TRAPNET_DATABASE_URL" (list $name $values.database.urlKey) }}
{{- end }}
{{- if eq .name "setup" }}
  {{- $_ := set $secrets "TRAPNET_ADMIN_KEY" (list $secret "admin-key") }}
  {{- $_ := set $plain "TRAPNET_TIME_ZONE" $values.timeZone }}
{{- end }}
{{- if include "trapnet.usesKafka" . }}
  {{- $_ := set $plain "TRAPNET_KAFKA_SERVERS" (required "set kafka.servers to HOST:PORT" $kafka.servers) }}
  {{- $_ := set $plain "TRAPNET_KAFKA_TLS" $kafka.tls.enabled }}
  {{- $_ := set $plain "TRAPNET_TOPIC_PREFIX" $kafka.topicPrefix }}
  {{- $_ := set $plain "TRAPNET_TOPIC_PARTITIONS" $kafka.partitions }}
  {{- $_ := set $plain "TRAPNET_TOPIC_REPLICATION" $kafka.replication }}
  {{- $_ := set $plain "TRAPNET_TOPIC_RETENTION_DAYS" $kafka.retentionDays }}
  {{- if $kafka.tls.caSecretName }}
    {{- $_ := set $plain "TRAPNET_KAFKA_CA_FILE" "/etc/trapnet/kafka/ca.crt" }}
  {{- end }}
  {{- with $kafka.sasl.username }}
    {{- $_ := set $plain "TRAPNET_KAFKA_USERNAME" . }}
    {{- $_ := set $plain "TRAPNET_KAFKA_SASL_MECHANISM" $kafka.sasl.mechanism }}
    {{- $name := required "kafka.sasl.username needs kafka.sasl.secretName, a Secret with password" $kafka.sasl.secretName }}
    {{- $_ := set $secrets "TRAPNET_KAFKA_PASSWORD" (list $name "password") }}
  {{- end }}
{{- end }}
{{- if and $values.tls.secretName (include "trapnet.ports" .) }}
  {{- $_ := set $plain "TRAPNET_TLS_CERT_FILE" "/etc/trapnet/tls/tls.crt" }}
  {{- $_ := set $plain "TRAPNET_TLS_KEY_FILE" "/etc/trapnet/tls/tls.key" }}
  {{- $_ := set $plain "TRAPNET_CA_FILE" "/etc/trapnet/tls/ca.crt" }}
{{- end }}
{{- range $name, $value := mergeOverwrite $plain $values.settings }}
- {name: {{ $name }}, value: {{ $value | quote }}}
{{- end }}
{{- range $name, $source := $secrets }}
- name: {{ $name }}
  valueFrom:
    secretKeyRef: {name: {{ first $source | quote }}, key: {{ last $source | quote }}}
{{- end }}
{{- with (get $values.services .name | default dict).env }}
{{ toYaml . }}
{{- end }}
{{- end }}

{{/* A pod's spec at the restricted Pod Security level. It ends inside its one container, for the caller to go on. */}}
{{- define "trapnet.pod" -}}
{{- $values := .root.Values -}}
{{- $mounts := dict -}}
{{- if and $values.kafka.tls.caSecretName (include "trapnet.usesKafka" .) }}
  {{- $_ := set $mounts "kafka" $values.kafka.tls.caSecretName }}
{{- end }}
{{- if and $values.tls.secretName (include "trapnet.ports" .) }}
  {{- $_ := set $mounts "tls" $values.tls.secretName }}
{{- end -}}
automountServiceAccountToken: false
# A release named trapnet would otherwise fill the environment with TRAPNET_* variables of Kubernetes' own.
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
{{- with $values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ . | quote }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson $values.nodeSelector }}
tolerations: {{ toJson $values.tolerations }}
volumes:
  - {name: tmp, emptyDir: {sizeLimit: 5Gi}}
  {{- range $name, $secret := $mounts }}
  - {name: {{ $name }}, secret: {secretName: {{ $secret | quote }}, defaultMode: 288}}
  {{- end }}
containers:
  - name: {{ .name }}
    {{- $repository := required "set image.repository to where you pushed the image" $values.image.repository }}
    image: {{ printf "%s:%s" $repository ($values.image.tag | default .root.Chart.AppVersion) | quote }}
    imagePullPolicy: {{ $values.image.pullPolicy }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    volumeMounts:
      - {name: tmp, mountPath: /tmp}
      {{- range $name, $_ := $mounts }}
      - {name: {{ $name }}, mountPath: /etc/trapnet/{{ $name }}, readOnly: true}
      {{- end }}
    env:
      {{- include "trapnet.env" . | trim | nindent 6 }}
{{- end }}
