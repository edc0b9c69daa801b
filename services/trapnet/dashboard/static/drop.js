const AT_ONCE = 3;

async function* filesIn(entry) {
  if (entry.isFile) {
    const file = await new Promise((resolve, reject) => entry.file(resolve, reject));
    yield { file, name: entry.fullPath.slice(1) };
    return;
  }
  // A folder is listed a hundred entries at a time.
  const reader = entry.createReader();
  for (let some; (some = await new Promise((resolve, reject) => reader.readEntries(resolve, reject))).length; )
    for (const each of some) yield* filesIn(each);
}

export default {
  props: { prompt: String, url: String, suffixes: Array },
  emits: ["done"],
  data: () => ({ over: false, waiting: [], sending: 0, total: 0, sent: 0, passed: 0, refusals: [] }),
  template: `
    <div class="drop" :class="{ over }" @dragover.prevent="over = true" @dragleave="over = false" @drop.prevent="dropped">
      <div class="line centred">
        <q-icon name="upload_file" size="26px" />
        <span>{{ prompt }}</span>
        <q-btn outline no-caps color="primary" :label="many ? 'Choose files' : 'Choose a file'" @click="$refs.files.click()" />
        <q-btn v-if="many" outline no-caps color="primary" label="Choose a folder" @click="$refs.folder.click()" />
      </div>
      <input ref="files" type="file" hidden :multiple="many" @change="chosen" />
      <input v-if="many" ref="folder" type="file" hidden webkitdirectory @change="chosen" />
      <q-linear-progress v-if="sending" rounded size="6px" :indeterminate="total == 1" :value="(sent + refusals.length) / total" />
      <div v-if="many && (total || passed)" role="status">
        {{ sent }} of {{ total }} stored<template v-if="passed">; {{ passed }} passed over, not being photos</template>
      </div>
      <div v-for="refusal in refusals" class="notice bad">{{ refusal }}</div>
    </div>`,
  computed: {
    many() {
      return this.suffixes.length > 0;
    },
  },
  methods: {
    chosen({ target }) {
      this.add([...target.files].map((file) => ({ file, name: file.webkitRelativePath || file.name })));
      target.value = "";
    },
    async dropped({ dataTransfer }) {
      this.over = false;
      const items = [...dataTransfer.items].map((item) => [item.webkitGetAsEntry(), item.getAsFile()]);
      const found = [];
      for (const [entry, file] of items) {
        if (entry) for await (const each of filesIn(entry)) found.push(each);
        else if (file) found.push({ file, name: file.name });
      }
      this.add(found);
    },
    add(found) {
      if (!this.sending) Object.assign(this, { total: 0, sent: 0, passed: 0, refusals: [] });
      const isPhoto = (name) => !name.includes("/.") && this.suffixes.some((end) => name.toLowerCase().endsWith(end));
      const wanted = this.many ? found.filter(({ name }) => !name.includes("/") || isPhoto(name)) : found.slice(0, 1);
      this.passed += found.length - wanted.length;
      this.total += wanted.length;
      this.waiting.push(...wanted.map((each) => ({ ...each, url: this.url })));
      while (this.sending < AT_ONCE && this.waiting.length) this.work();
    },
    async work() {
      this.sending++;
      for (let next; (next = this.waiting.shift()); ) {
        const address = new URL(next.url, location.href);
        address.searchParams.set("name", next.name);
        const { error } = await fetch(address, { method: "POST", body: next.file })
          .then((answer) => answer.json())
          .catch(() => ({ error: "it could not be sent; check its size and your connection, and try again" }));
        if (error) this.refusals.push(error.includes(next.name) ? error : `${next.name}: ${error}`);
        else this.sent++;
      }
      if (--this.sending == 0) this.$emit("done");
    },
  },
};
