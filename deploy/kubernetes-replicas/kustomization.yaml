apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - deployment.yaml

# The name changes with the content, so an edit is a rolling update, which stops at a pod that does not get ready.
configMapGenerator:
  - name: router
    files: [router.hcl]

images:
  - name: wasmrouter
    newName: your-team/wasmrouter
