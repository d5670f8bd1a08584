// The script's words, in the reader's language. They come from the same table as those that Python writes.

const translations = new Map(Object.entries(data.words));

// A user's names are fields, and so are never translated.
function say(english, fields = {}) {
  const template = translations.get(english) ?? english;
  return template.replace(/\{(\w+)\}/g, (_, field) => fields[field]);
}
