{{- range $name, $service := .Values.services }}
{{- $this := dict "root" $ "name" $name }}
{{- $ports := include "trapnet.ports" $this | fromYaml }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
spec:
  {{- if not (and $.Values.autoscaling.enabled (has $name (list "features" "classifier" "writer"))) }}
  replicas: {{ $service.replicas }}
  {{- end }}
  selector:
    matchLabels:
      {{- include "trapnet.selector" $this | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "trapnet.selector" $this | nindent 8 }}
    spec:
      terminationGracePeriodSeconds: 45
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "trapnet.selector" $this | nindent 14 }}
      {{- include "trapnet.pod" $this | nindent 6 }}
          args: [serve, {{ $name }}]
          resources: {{ toJson $service.resources }}
          ports:
            - {name: ops, containerPort: 7409}
            {{- range $protocol, $port := $ports }}
            - {name: {{ $protocol }}, containerPort: {{ $port }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /livez, port: ops}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /livez, port: ops}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: ops}
            periodSeconds: 5
            timeoutSeconds: 5
          {{- if $ports }}
          # Time for the pod to leave its Service before it stops taking calls.
          lifecycle:
            preStop:
              sleep: {seconds: 5}
          {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
spec:
  selector:
    {{- include "trapnet.selector" $this | nindent 4 }}
  ports:
    - {name: ops, port: 7409, targetPort: ops}
    {{- range $protocol, $port := $ports }}
    - name: {{ $protocol }}
      port: {{ $port }}
      targetPort: {{ $protocol }}
      {{- if and (eq $protocol "grpc") (not $.Values.tls.secretName) }}
      appProtocol: kubernetes.io/h2c
      {{- end }}
    {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "trapnet.metadata" $this | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "trapnet.selector" $this | nindent 6 }}
{{- end }}
