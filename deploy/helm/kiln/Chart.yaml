apiVersion: v2
name: kiln
description: Replicas of the Kiln compile server behind HAProxy, with Valkey as a shared cache
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
