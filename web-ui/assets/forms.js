// Sends forms to the JSON API.
//
// A form names its request in `data-api`, such as "PUT /api/runs/ID/pin", and
// what follows a success in `data-then`. A field marked `data-json` is sent as
// a JSON value rather than a string. One marked `data-if-changed` is sent only
// if the reader edited it.
import { callApi, showStatus } from "./api.js";
import { find, findAll, on, toast } from "./dom.js";
import { discardDraft, restoreDrafts } from "./drafts.js";
import { refreshAfterAction } from "./live.js";
import { showFork, showReplay, updateForkCommand } from "./rerun.js";
import { showDecision } from "./waiting.js";

/** @typedef {HTMLInputElement | HTMLTextAreaElement} Field */

/**
 * What follows a successful request, by the form's `data-then`.
 * @type {Record<string, (result: any, form: HTMLElement, sent: any) => unknown>}
 */
const ON_SUCCESS = {
  saved(_result, form) {
    discardDraft(form);
    toast("Saved.");
  },
  decided: (result, form, sent) => showDecision(form, sent.decision, result),
  forked: showFork,
  replayed: showReplay,
};

/** @type {WeakMap<HTMLElement, AbortController>} */
const requestsInFlight = new WeakMap();

/**
 * @param {HTMLElement} form
 * @param {SubmitEvent} event
 */
async function submitToApi(form, event) {
  event.preventDefault();
  if (form.ariaBusy) {
    return;
  }
  const sent = fieldValues(form);
  const { submitter } = event;
  if (submitter instanceof HTMLButtonElement && submitter.name) {
    sent[submitter.name] = submitter.value;
  }

  const { result, failure } = await send(form, JSON.stringify(sent));
  if (result) {
    await ON_SUCCESS[form.dataset.then ?? "saved"](result, form, sent);
  } else {
    const subject = form.dataset.call ?? "Not done";
    showStatus(form, "bad", `${subject}: ${failure}`);
  }
  await refreshAfterAction(form);
}

/**
 * Marks the form as busy meanwhile, and says for how long it has been.
 * @param {HTMLElement} form
 * @param {string} body
 * @returns {ReturnType<typeof callApi>}
 */
async function send(form, body) {
  const [method, path] = (form.dataset.api ?? "").split(" ");
  const controller = new AbortController();
  requestsInFlight.set(form, controller);
  form.ariaBusy = "true";

  let seconds = 0;
  const timer = setInterval(() => {
    seconds += 1;
    showStatus(form, "plain", `Working, for ${seconds} s so far.`);
  }, 1000);

  const outcome = await callApi(path, {
    method,
    body,
    signal: controller.signal,
  });
  clearInterval(timer);
  form.ariaBusy = null;
  return outcome;
}

/** @param {HTMLElement} button */
function cancelRequest(button) {
  const form = button.closest("form");
  if (form) {
    requestsInFlight.get(form)?.abort();
  }
}

function updateForkCommands() {
  for (const form of findAll("form.fork")) {
    updateForkCommand(form, fieldValues(form));
  }
}

/**
 * @param {HTMLElement} form
 * @returns {Record<string, unknown>} The values to send, by field name.
 */
function fieldValues(form) {
  const fields = /** @type {Field[]} */ (
    findAll("input[name], textarea[name]", form)
  );
  const entries = fields
    .filter(shouldSend)
    .map((field) => [field.name, fieldValue(field)]);
  return Object.fromEntries(entries);
}

/**
 * @param {Field} field
 * @returns {boolean}
 */
function shouldSend(field) {
  if (field.matches("[type=radio]:not(:checked)")) {
    return false;
  }
  if ("json" in field.dataset && field.value === "") {
    return false;
  }
  if ("ifChanged" in field.dataset) {
    // Browsers normalise line breaks in `value`, but not in `defaultValue`.
    return field.value !== field.defaultValue.replace(/\r\n?/g, "\n");
  }
  return field.value !== "";
}

/**
 * @param {Field} field
 * @returns {unknown}
 */
function fieldValue(field) {
  if ("json" in field.dataset) {
    return JSON.parse(field.value);
  }
  return field.value;
}

/**
 * Keeps blank filters out of the URL.
 * @param {Event} event
 */
function removeBlankFields(event) {
  if (!(event instanceof FormDataEvent)) {
    return;
  }
  for (const name of new Set(event.formData.keys())) {
    const values = event.formData.getAll(name).filter((value) => value !== "");
    event.formData.delete(name);
    values.forEach((value) => event.formData.append(name, value));
  }
}

on("submit", "form[data-api]", submitToApi);
on("click", "[data-cancel]", cancelRequest);
on("input", "form.fork", updateForkCommands);
// The fields are reset only after this event.
on("reset", "form.fork", () => setTimeout(updateForkCommands));
document.addEventListener("restored", updateForkCommands);
on("change", "[data-auto-submit] select", (select) => {
  select.closest("form")?.requestSubmit();
});
document.addEventListener("formdata", removeBlankFields);

// After Back, a browser shows filters as they were left, not as the URL has them.
addEventListener("pageshow", (event) => {
  const form = find("[data-auto-submit]");
  if (event.persisted && form instanceof HTMLFormElement) {
    form.reset();
  }
});
restoreDrafts();
